// Gathers the small cells of neighbouring operations into one step.
#pragma once

#include <optional>
#include <vector>

#include "engine/kernels/steps.h"
#include "engine/program/program.h"

namespace runnel {

// See RecurrenceStep::is_small.
bool IsSmallCell(const Program& program, const Recurrence& layer);

// Takes both directions of a layer, layers that run beside each other, and layers in a stack.
class CellGroup {
 public:
  bool empty() const { return members_.empty(); }
  // Whether `next` can run with those so far. Any copy that it needs can then come before them all.
  bool Admits(const Program& program, const Operation& next) const {
    return !empty() && (std::holds_alternative<Literal>(next.primitive) || LagOf(program, next));
  }
  // The first of a group, or one that it admits. `operation` must outlive the group.
  void Add(const Program& program, const Operation& operation, RecurrenceStep step);
  // Leaves it empty.
  Step Take();

 private:
  std::optional<int> LagOf(const Program& program, const Operation& next) const;

  std::vector<const Operation*> members_;
  CellGroupStep step_;
};

}  // namespace runnel
