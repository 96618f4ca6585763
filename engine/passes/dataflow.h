// Who fills and who reads each block of a program.
#pragma once

#include <optional>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

// Valid until operations are added, removed or renumbered.
struct Dataflow {
  explicit Dataflow(const Program& program);

  // By block: the index of an operation, or -1.
  std::vector<int> producers;
  // By block: an operation for each operand that reads it, in order. Outputs and checks count as
  // the index past the last operation.
  std::vector<std::vector<int>> readers;
};

// The block that `slots` hold, each slot once and in any order, if there is one.
std::optional<int> WholeBlock(const Program& program, const Slots& slots);

// Lists `slots` in another order: if element i of `from` is element j of `to`, then element i of
// `slots` becomes element j. `from` and `to` hold the same whole block.
class Reordering {
 public:
  Reordering(const Slots& from, const Slots& to);
  Slots operator()(const Slots& slots) const;

 private:
  IndexList sources_;
};

// Removes the operations that have no outputs left.
void RemoveEmptied(Program& program);

}  // namespace runnel
