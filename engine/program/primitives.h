// The few things that every operator is lowered to. Each reads slots and fills new ones.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "engine/program/cell.h"
#include "engine/values/map_op.h"
#include "engine/values/matrix.h"
#include "engine/values/slots.h"
#include "engine/values/value.h"

namespace runnel {

// A matrix of slots that costs only its edges: a convolution's windows, or a reduction's groups.
// Both offsets are sums of whole steps along the axes of `shape`, and never wrap round an axis.
struct Grid {
  Slots source;
  Shape shape;
  IndexList rows;
  std::vector<int32_t> columns;

  Slot at(int64_t row, int64_t column) const { return source[rows[row] + columns[column]]; }
  // The matrix written out, row by row.
  Slots Elements() const;
  // Nonzero for each element of `source` that the matrix holds.
  std::vector<char> ElementsRead() const;
};

// A matrix that is constant, and then has no slots, or that is each stream's own.
using Factors = std::variant<Slots, Matrix>;

// Filled from outside: a chunk's input, or state.
struct Input {};

struct Literal {
  SharedFloats values;
  // Set if float32 cannot hold them, so that `values` are rounded: each as a Datum.
  SharedInts exact;
};

// Element i of each output is a function of element i of each operand. Registers are numbered
// through the operands first, then through the instructions' results. Lowering makes maps of one
// instruction; the optimiser joins them.
struct Map {
  struct Instruction {
    MapOp op;
    std::array<int, 3> arguments;
  };
  std::vector<Slots> operands;
  std::vector<Instruction> code;
  // The register of each output.
  std::vector<int> results;
  // What its operands are cast to, and its code computes in: float32, float64 or an integer type.
  DataType type = DataType::kFloat32;

  // Whether the float kernels cannot run it. Such a map has one instruction.
  bool IsExact() const { return type != DataType::kFloat32 || code[0].op == MapOp::kCast; }
};

// out[i] = op over j, in rising order, of a(i,j), or of a(i,j) * b(i,j) in a sum.
struct Reduce {
  ReduceOp op;
  Grid a;
  std::optional<Grid> b;
  // As a map's. With any other than float32, there is no `b`.
  DataType type = DataType::kFloat32;
  // One row's least or greatest, whose terms may come in any order: a zero's sign does not matter.
  bool in_any_order = false;
};

// out[i,n] = sum over k, in rising order, of a(i,k) * weights(k,n).
struct Product {
  // out[i,n] = op(out[i,n], columns[n]), or op(out[i,n], other[i,n]) if there are no columns.
  struct Epilogue {
    MapOp op;
    std::vector<float> columns;
    // Multiplies by `scale` instead.
    bool takes_scale = false;
  };
  // The sizes of a convolution whose windows are three rows high and one row apart.
  struct Image {
    int64_t batch, channels;
    // Of the output.
    int64_t height, width;
    // Along the width.
    int64_t taps, stride;
    // Pixels from one tap to the next.
    int64_t dilation_down, dilation_across;

    bool HasSquareTiles() const { return taps == 3 && stride == 1; }
  };
  Grid a;
  Matrix weights;
  // Added by the optimiser, and applied in order. At most one takes `other`, and one `scale`.
  std::vector<Epilogue> epilogues;
  Slots other;
  // Each row holds whole numbers that, together with zero, span at most 255.
  bool takes_bytes = false;
  // One slot, or none.
  Slots scale;
  // If set, the sums are found by Winograd's method, and there are no epilogues.
  std::optional<Image> winograd;
};

// Products with no constant operand: out[count,m,n] from a[count,m,k] and b[count,k,n].
struct DataProduct {
  Slots a;
  Slots b;
  int64_t count, m, k, n;
};

// One direction of a recurrent layer, with G gates in ONNX's order.
// Outputs: y [steps,batch,hidden], then for an LSTM the last c [batch,hidden]. The last h is the
// last step of y that ran: a row past its length repeats its state there.
struct Recurrence {
  Cell cell;
  bool reverse = false;
  int64_t steps, batch, width, hidden;
  Slots x;          // [steps,batch,width]
  Factors w;        // Slots [G*hidden,width], or the Matrix [width,G*hidden]
  Factors r;        // The same, with hidden for width
  Slots w_bias;     // [G*hidden]
  Slots r_bias;     // [G*hidden]
  Slots peepholes;  // [3*hidden], or empty
  Slots h;          // [batch,hidden]
  Slots c;          // [batch,hidden], or empty
  Slots lengths;    // [batch], or empty when every row runs every step
  Slots x_step;     // [1] if x is bytes, as a Product's may be, times this; else empty
};

// out[i,j] = table[index[i],j], with the index clamped to the table.
struct Lookup {
  Factors table;
  int64_t rows;
  int64_t width;
  Slots index;
  // Set by the planner, in place of `table`, for one that is read where it lies in a stream's
  // state.
  std::optional<int64_t> in_state;
};

// out = table, and then for each i in turn out[index[i],j] = op(out[index[i],j], updates[i,j]), or
// with no `op` the update itself. The index is clamped to the table.
struct Scatter {
  Slots table;
  int64_t width;
  Slots index;
  Slots updates;
  std::optional<MapOp> op;
  // As a map's.
  DataType type;
};

// Outputs: the `k` largest or smallest of each row of x, the best first, and their positions. Of
// equal ones the earlier comes first, and a NaN is the largest.
struct TopK {
  Slots x;
  int64_t length;
  int64_t k;
  bool largest;
};

struct Program;

// Runs `body` again and again, on each stream for as long as the first of its variables is not
// zero. The body's inputs are the variables and then what it only reads, and its outputs are the
// variables' next values. Outputs: their last values.
struct While {
  std::shared_ptr<const Program> body;
  // For each input of the body.
  std::vector<Slots> initial;
  // The body stops by then, or fails.
  int64_t most_trips;
};

using Primitive = std::variant<Input, Literal, Map, Reduce, Product, DataProduct, Recurrence,
                               Lookup, Scatter, TopK, While>;

// Every list of slots that `primitive` reads. A grid may read only part of its source.
std::vector<const Slots*> Operands(const Primitive& primitive);

}  // namespace runnel
