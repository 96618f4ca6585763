// Follows the steps along an input axis through a program, to tell which of them each slot depends
// on. It needs only one length, and sees through masks, which the proof of cutting cannot.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"

namespace runnel {

struct Reach {
  int32_t earliest = INT32_MAX;
  int32_t latest = -1;
  // The slot's value, if data cannot change it. A masked score counts as its mask.
  float constant = NAN;

  bool HasSteps() const { return latest >= 0; }
  bool IsConstant() const { return !std::isnan(constant); }
  void Include(const Reach& other) {
    earliest = std::min(earliest, other.earliest);
    latest = std::max(latest, other.latest);
  }
};

// An operation that combines values whose latest steps differ.
struct Mixing {
  const Operation* operation;
  // The least of the latest steps among its operands, and among its results.
  int32_t first_operand;
  int32_t first_result;
};

// `program` must outlive this.
class Reaches {
 public:
  // Steps are counted on the longest of the axes in `time`.
  Reaches(const Specialiser& model, const Program& program, const AxisGroup& time);

  // Whether the model's own state advances along the axis: some step reads state that a later one
  // renews. Along frequency, each band renews what it reads.
  bool Advances(const Specialiser& model, const std::vector<StatePair>& pairs) const;

  const Program& program() const { return program_; }
  int64_t steps() const { return steps_; }
  const Reach& operator[](Slot slot) const { return slots_[slot]; }
  Reach Of(const Slots& slots) const;
  Reach Of(const Value& value) const { return value.IsConstant() ? Reach() : Of(value.slots()); }

  // In the program's order.
  const std::vector<Mixing>& mixings() const { return mixings_; }
  // A node that quantises several steps with one scale, if any. That scale is left out of every
  // reach, since it changes only how results are rounded.
  const std::string& shared_scale() const { return shared_scale_; }

 private:
  friend class ReachFinder;

  // From the reaches of the inputs.
  void Follow(const Specialiser& model);

  const Program& program_;
  int64_t steps_ = 0;
  std::vector<Reach> slots_;
  std::vector<Mixing> mixings_;
  std::string shared_scale_;
};

}  // namespace runnel
