// One chunk of one stream, with every shape known, as a straight line of primitives.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/program/primitives.h"
#include "engine/values/value.h"

namespace runnel {

struct Operation {
  Primitive primitive;
  // Ranges of new slots, until the optimiser reorders them.
  std::vector<Slots> outputs;
  // The graph node that it came from.
  std::string node;
};

struct Port {
  std::string name;
  DataType type;
  Shape shape;
  Slots slots;
  // The executor lets NaN and infinity through. For an input, the program's checks look for them.
  bool may_be_missing = false;
  // For an output of which only the first so many along an axis count: the axis, and that number.
  std::optional<int> length_axis;
  Slots length;
};

// A chunk fails with `message` if `ok` holds zero.
struct Check {
  Slot ok;
  std::string message;
};

// A place where a run starts from a value that a longer run would have computed by then. If it
// lies along time, carrying `last` into `initial` makes separate runs equal one long one.
struct Site {
  enum class Kind : uint8_t {
    kCell,     // A recurrent layer's hidden or cell state.
    kLoop,     // A variable of a Scan or Loop.
    kHistory,  // What is put in front of a value along an axis, as padding is.
    kSum,      // A running sum.
  };
  // Unique in a program, and the same for every input shape.
  std::string name;
  std::string node;
  Kind kind;
  // The number of steps, or the length of the axis.
  int64_t extent;
  bool reverse = false;
  // Rows may stop early.
  bool ragged = false;
  // Padding that has its like behind the value, as a centred window's has.
  bool centred = false;
  // The file has lost some of what reads `initial`, or starts from the chunk's own steps. Carrying
  // it would not be enough.
  bool incomplete = false;
  // Its value in the file, even where the site is carried.
  Value initial;
  // What the first step gives. Beside `last`, it tells along which axis the site runs.
  Value first;
  Value last;
};

// A node keeps no more than `bound` positions of an axis, which has only `length`.
struct Cap {
  int64_t bound;
  int64_t length;
};

// Slots rise with the order of the operations that first fill them.
struct Block {
  Slot first;
  int64_t size;
  // Where it was emitted. The optimiser renumbers operations and keeps its own table.
  int operation;
  // Set for a literal.
  SharedFloats values;
  // Set for a literal of an exact type.
  SharedInts exact;
  // How its elements are held: as float32, or in an exact type. A primitive casts what it reads to
  // the type that it computes in, so a small integer or a short float64 may be held either way.
  DataType type = DataType::kFloat32;
};

struct Program {
  // Each reads only what earlier ones fill.
  std::vector<Operation> operations;
  // Each carried site adds an input and an output of its name.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Check> checks;
  std::vector<Site> sites;
  // The longest padding behind any value, which bounds how far a window can look ahead.
  int64_t longest_trailing_pad = 0;
  // By node.
  std::map<std::string, Cap> caps;
  // One for each output of each operation as emitted, in slot order.
  std::vector<Block> blocks;

  // The index in `blocks` of the one that holds `slot`.
  int BlockOf(Slot slot) const;
  // The indices of all blocks that `slots` touch, in rising order.
  std::vector<int> BlocksOf(const Slots& slots) const;
  std::optional<float> LiteralAt(Slot slot) const;
  // The values of `slots`, if all are literals.
  SharedFloats Literals(const Slots& slots) const;
  // The same, unrounded, as words of `type`.
  SharedFloats LiteralWords(const Slots& slots, DataType type) const;
  std::optional<Datum> LiteralAt(Slot slot, DataType type) const;
  bool HoldsAsFloats(const Slots& slots) const;
};

// The slot that holds 0.0 in every program.
inline constexpr Slot kZeroSlot = 0;

}  // namespace runnel
