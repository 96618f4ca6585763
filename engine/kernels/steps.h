// What the kernels run: plain tables of offsets, made and checked by the planner.
//
// Offsets count floats from the start of an arena, which is laid out in one of two ways:
//   separate:    features in lanes. Each stream has an arena, and an element is one float.
//   interleaved: streams in lanes. A vector of streams shares an arena, and an element is one
//   vector.
// Both do the same arithmetic in the same order. Kernels read and write whole vectors, so every
// buffer is padded to one; what the spare lanes hold does not matter.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/precision.h"
#include "engine/program/cell.h"
#include "engine/values/map_op.h"

namespace runnel {

inline constexpr int kMaxLanes = 16;
// Operands plus instructions in one map.
inline constexpr int kMaxMapRegisters = 64;

// The arenas that a step runs on: one for each stream if separate, a single one if interleaved.
struct ArenaBatch {
  float* arena;
  int64_t stride;
  int arenas;
  bool interleaved;
  // Which way to go through weights. Turning round finds the last ones read still in cache.
  bool backwards;
  // Whether so many weights are read between two uses of one that it will have left L2.
  bool weights_are_far;
  // If interleaved, the lanes past these repeat the last stream, or hold anything.
  int streams;
  // Each stream's own.
  float* const* states;

  float* operator[](int index) const { return arena + index * stride; }
  // For scalar work: where a stream's elements start.
  float* Home(int stream) const { return interleaved ? arena + stream : (*this)[stream]; }
};

// An offset into `constants`, or into the arena if there are none.
struct Address {
  const float* constants = nullptr;
  int32_t offset = 0;

  const float* In(const float* arena) const { return (constants ? constants : arena) + offset; }
};

// Evenly spaced rows in the arena, each contiguous.
struct Rows {
  int32_t first = 0;
  int32_t stride = 0;

  int32_t operator[](int64_t row) const { return static_cast<int32_t>(first + row * stride); }
};

// The vectors that a map or a reduction reads for one operand.
struct Feed {
  enum class Kind : uint8_t {
    kDense,    // Vector i starts at i * lanes.
    kVectors,  // Vector i starts at starts[i].
    kSplats,   // Vector i is the float at starts[i], in every lane.
    kUniform,  // Every vector is the first float, in every lane.
  };
  Kind kind = Kind::kDense;
  Address base;
  std::vector<int32_t> starts;
  // Added to a vector's start for each term of a reduction.
  std::vector<int32_t> terms;

  bool splats() const { return kind == Kind::kSplats || kind == Kind::kUniform; }
  int64_t StartOf(int64_t vector, int lanes) const {
    return kind == Kind::kDense ? vector * lanes : kind == Kind::kUniform ? 0 : starts[vector];
  }
};

struct CopyStep {
  struct Move {
    int32_t from;
    int32_t to;
  };
  // Builds a vector from a few others. Lane i comes from lane patterns[piece.pattern][i] of the
  // vector at piece.from, for the piece in which that is not negative.
  struct Blend {
    static constexpr int kMaxPieces = 4;
    struct Piece {
      int32_t from;
      int32_t pattern;
    };
    int32_t to;
    int32_t count;
    std::array<Piece, kMaxPieces> pieces;
  };
  // Lane i of the vector at to[j] comes from lane j of the vector at from[i]. A `to` of zero is
  // skipped, and only the first `lanes` of the others are written.
  struct Transpose {
    std::array<int32_t, kMaxLanes> from;
    std::array<int32_t, kMaxLanes> to;
    int32_t lanes;
  };
  struct Fill {
    float value;
    int32_t to;
  };
  // Run in this order.
  std::vector<Move> vectors;
  std::vector<Blend> blends;
  std::vector<Transpose> transposes;
  std::vector<Move> floats;
  std::vector<Fill> fills;
  std::vector<std::array<int32_t, kMaxLanes>> patterns;
};

// Registers are numbered through the operands first, then through the instructions' results.
struct MapStep {
  static constexpr int kLastResult = -1;
  struct Instruction {
    MapOp op;
    // Registers. The first may be kLastResult, which is still in the CPU's registers.
    std::array<int, 3> arguments;
    // Whether anything reads the result other than as kLastResult.
    bool keep;
    // Where its vectors go, if it is an output; else negative.
    int32_t out;
  };
  int32_t vectors;
  std::vector<Feed> operands;
  std::vector<Instruction> code;
  // The output replaces an operand, so no vector may be computed twice.
  bool in_place = false;
};

struct ReduceStep {
  static constexpr int kSharingGroup = 8;
  static constexpr int32_t kUneven = INT32_MIN;
  ReduceOp op;
  // `a` is of kind kVectors; a sum's `b`, if any, of kVectors or kSplats.
  std::vector<Feed> operands;
  // Where each vector goes.
  std::vector<int32_t> outs;
  // If there are any, vectors come in groups of kSharingGroup and `b` has one start for each. A
  // group's entry is the distance between its vectors of `a`, or kUneven.
  std::vector<int32_t> spacings;
  // A least or greatest with one vector, whose terms are taken in any order. If separate, its lanes
  // are then reduced too.
  bool in_any_order = false;
};

constexpr int TermsPerWord(Precision precision) {
  return precision == Precision::kInt8 ? 4 : precision == Precision::kBFloat16 ? 2 : 1;
}

// A [depth,width] matrix, cut into panels of a few vectors' columns. Each panel is row-major, so
// one stream reads the whole matrix in order: twice as fast from L2 as eight vectors read side by
// side.
//
// In bfloat16 or int8, each 32-bit word holds 2 or 4 terms that lie `words` apart. An int8 weight
// is scale * (byte + offset). Three more rows hold each column's scale, the sum of its bytes, and
// its offset, the last two as integers.
struct Panels {
  static constexpr int kInt8ExtraRows = 3;
  static constexpr int kMostVectors = 8;
  // A matrix that outgrows L1 has panels that one tile covers for up to six rows.
  static constexpr int kLargePitch = 64;

  Panels() = default;
  Panels(int64_t depth, int64_t width, Precision precision);
  // A stream's own matrix, as one panel that is read where it lies. Separate only.
  static Panels InArena(int64_t depth, int64_t width, Rows rows);

  // The last panel may be thinner.
  int32_t WidthAt(int32_t column) const { return std::min(panel_width, padded_width - column); }
  int32_t PitchAt(int32_t column) const { return is_packed() ? WidthAt(column) : arena_pitch; }
  bool is_packed() const { return data.constants != nullptr; }
  int64_t floats() const { return int64_t{rows} * padded_width; }
  bool IsLarge() const { return floats() > (16 << 10); }

  Address data;
  Precision precision = Precision::kFloat32;
  int32_t depth = 0;
  int32_t words = 0;
  int32_t rows = 0;
  int32_t width = 0;
  int32_t padded_width = 0;
  int32_t panel_width = 0;
  // The column at which the last panel starts.
  int32_t last_panel = 0;
  // From one row to the next, if the matrix is in the arena.
  int32_t arena_pitch = 0;
  // Whether any int8 column's offset is not zero.
  bool has_offsets = false;
};

// Done to a tile of sums while it is in registers.
struct Finish {
  enum class Kind : uint8_t { kAdd, kMul, kLeak, kMax, kMin, kScale, kAddRows, kMulRows };
  Kind kind;
  // A float for each column, unless the kind takes rows or a scale.
  Address columns;
};

// Term k of a row's sum is at the row's start plus terms[k]. Below float32, rows are contiguous and
// are first packed into `packed_rows`, as the weights are; if its `first` is 0, they come packed.
// bfloat16 is separate only.
struct Layer {
  static constexpr int kDeepestToSkip = 4096;

  Panels weights;
  std::vector<int32_t> terms;
  std::vector<Finish> finishes;
  Rows packed_rows;
  // If the model itself has rounded the rows to bytes, the step between their levels.
  std::optional<Address> row_step;
  // Rows are contiguous, and a lone one is worth searching for zeros, whose weights need no
  // reading.
  bool skips_zeros = false;
};

// Packs rows for layers in int8, as the whole numbers
// clamp(round(x / scale) + zero_point, least, least + 255) - zero_point.
struct QuantizeStep {
  // Of a layer that takes them.
  Panels weights;
  int32_t count;
  Rows in;
  Rows out;
  Address scale;
  Address zero_point;
  float least;
};

struct ProductStep {
  Layer layer;
  // Rows of one stream.
  int64_t count;
  std::vector<int32_t> starts;
  Rows out;
  // For the one finish that may take rows.
  Rows other;
  // In a separate arena: if not zero, each start is that of a vector of rows, and this is the
  // distance from one column of the output to the next. It fills the lanes that a thin layer
  // would leave empty.
  int32_t column_stride = 0;
  // For the one finish that may take a scale: a float, or a vector if a vector holds rows.
  int32_t scale = 0;
};

// A convolution by Winograd's F(2,3), in tiles two outputs high. A square tile is two wide as well,
// and takes 16 products of each pair of channels in place of 36. Any other is one wide, and takes 4
// for each tap along the width in place of 6. Separate only, with each pixel's channels contiguous.
struct WinogradStep {
  struct Tile {
    int32_t in;
    int32_t out;
  };
  // From one pixel of a tile to the next.
  struct Pitch {
    int32_t down;
    int32_t across;
  };
  // One for each point of a transformed tile.
  std::vector<Layer> layers;
  std::vector<Tile> tiles;
  Pitch in;
  Pitch out;
  // Padded to a vector.
  int32_t channels;
  // Along the width, or 1 if tiles are square.
  int32_t taps;
  // Scratch, with `block` + 1 rows for each point: the odd one spreads the points over the cache.
  int32_t block;
  Rows points;
  Rows sums;

  bool has_square_tiles() const { return layers.size() > 4; }
};

// One direction of a recurrent layer.
struct RecurrenceStep {
  // The most vectors of hidden state in a small cell.
  static constexpr int kMostSmallVectors = 2;

  Cell cell;
  bool reverse;
  int32_t steps;
  int32_t batch;
  // Floats in one row of the hidden state.
  int32_t span;
  Layer input;
  Layer recurrent;
  // A GRU's last gate, if it waits for the reset gate; else of depth 0.
  Layer candidate;
  // Separate, with one row, and one recurrent product that is a single panel of float32.
  bool is_small;
  // [steps * batch]
  std::vector<int32_t> x_starts;
  Rows first_h;
  Rows first_c;
  Rows y;
  Rows c;
  // Each row's length in every element, and the three peephole vectors. `first` is 0 if absent.
  Rows lengths;
  Rows peepholes;
  // Scratch: the input sums of `steps_ahead` steps, the recurrent sums of one, and a changed h.
  int32_t steps_ahead;
  Rows input_sums;
  Rows recurrent_sums;
  Rows scratch_h;
  // The step between the levels of a quantised h.
  int32_t h_step;
  // In a separate arena, each of the `batch` rows is a vector of rows, as if they were streams.
  bool rows_in_lanes = false;

  // False if each stream brings weights or biases of its own.
  bool SharesWeights() const;
};

// Small cells of one kind, size and length. Alone, each would mostly wait for its own last step, so
// a lone stream takes their steps in turn.
struct CellGroupStep {
  static constexpr int kMostLayers = 4;

  std::vector<RecurrenceStep> layers;
  // A layer that reads another's output runs this many blocks of `steps_ahead` behind the first.
  std::vector<int> lags;
};

struct LookupStep {
  Address table;
  int32_t rows;
  // In words.
  int32_t width;
  // Set if the table is read where it lies in a stream's state, at this word.
  std::optional<int64_t> in_state;
  int32_t count;
  int32_t indices;
  int32_t out;
};

// `count` rows for a table of `rows`, and the index of each. See Scatter.
struct RowUpdates {
  int32_t rows;
  int32_t width;
  int32_t count;
  int32_t indices;
  int32_t values;
  std::optional<MapOp> op;
  DataType type;
};

struct ScatterStep {
  // Copied to `out` first, unless it is there.
  Address table;
  RowUpdates updates;
  int32_t out;
};

// A scatter straight into a stream's state, made once its chunk has proved good.
struct StatePatch {
  RowUpdates updates;
  // The state binding, and the word of the stream's state at which the table starts.
  int index;
  int64_t offset;
  // Room for as many rows as there are updates.
  int32_t saved;
  bool may_be_missing;
};

struct TopKStep {
  static constexpr int kCandidateWords = 3;

  DataType held;
  bool largest;
  int32_t rows;
  int32_t length;
  int32_t k;
  int32_t x;
  int32_t values;
  int32_t positions;
  // Room for the candidates.
  int32_t scratch;

  int32_t candidates() const { return 2 * k + 16; }
};

// A map or a reduction in an integer type or float64, or a cast from one, a scalar at a time.
struct ExactStep {
  struct Term {
    // In the arena, or among `constants`, which are of the step's type.
    int32_t at;
    DataType held;
    bool is_constant;
  };
  MapOp op;
  DataType type;
  // Each result is `op` of this many terms. Past the arity of `op`, it combines them in turn.
  int32_t terms_each;
  bool reduces;
  std::vector<Term> terms;
  std::vector<Datum> constants;
  // The results lie side by side.
  int32_t out;
  DataType out_held;
};

struct Plan;

// The executor runs this one itself. Separate only.
struct WhileStep {
  std::shared_ptr<const Plan> body;
  // The body's state, which starts with whether it is to run.
  int32_t frame;
  int64_t most_trips;
};

using Step = std::variant<CopyStep, MapStep, ReduceStep, QuantizeStep, ProductStep, WinogradStep,
                          RecurrenceStep, CellGroupStep, LookupStep, ScatterStep, TopKStep,
                          ExactStep, WhileStep>;

// The instruction set in use.
std::string_view TargetName();
// Floats in one of its vectors.
int VectorLanes();
// Whether that instruction set, on this CPU, has dot products of this precision.
bool HasDotProducts(Precision precision);
// The least byte that its int8 products take as a weight.
int LeastInt8Weight();

void RunStep(const CopyStep& step, const ArenaBatch& batch);
void RunStep(const MapStep& step, const ArenaBatch& batch);
void RunStep(const ReduceStep& step, const ArenaBatch& batch);
void RunStep(const QuantizeStep& step, const ArenaBatch& batch);
void RunStep(const ProductStep& step, const ArenaBatch& batch);
void RunStep(const WinogradStep& step, const ArenaBatch& batch);
void RunStep(const RecurrenceStep& step, const ArenaBatch& batch);
void RunStep(const CellGroupStep& step, const ArenaBatch& batch);
void RunStep(const LookupStep& step, const ArenaBatch& batch);
void RunStep(const ScatterStep& step, const ArenaBatch& batch);
void RunStep(const TopKStep& step, const ArenaBatch& batch);
void RunStep(const ExactStep& step, const ArenaBatch& batch);

}  // namespace runnel
