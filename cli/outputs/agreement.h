// How closely one output follows a reference.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "engine/tensor.h"

namespace runnel {

class Agreement {
 public:
  // An output of one value decides by whether that is above `threshold`; a longer one by which
  // element of its last axis is largest; an integer by its value.
  explicit Agreement(double threshold) : threshold_(threshold) {}

  // Only as much as both have counts, since a gate may let more through in one.
  void Add(std::span<const float> reference, const TensorView& got);
  // Each event is a decision. It is the same if all but its score is.
  void AddEvents(const TensorView& reference, const TensorView& got);

  // Infinite if there is no error.
  double signal_to_error_db() const;
  double largest_error() const { return largest_error_; }
  // From 0 to 1.
  double same_decisions() const;

 private:
  bool SameDecision(std::span<const float> a, std::span<const float> b, DataType type) const;

  double threshold_;
  double signal_energy_ = 0;
  double error_energy_ = 0;
  double largest_error_ = 0;
  int64_t decisions_ = 0;
  int64_t changed_decisions_ = 0;
  // How often each came in the reference, and in the other.
  std::map<std::string, std::array<int64_t, 2>> events_;
};

}  // namespace runnel
