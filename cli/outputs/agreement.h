// How closely one output follows a reference.
#pragma once

#include <cstdint>
#include <span>

#include "engine/tensor.h"

namespace runnel {

class Agreement {
 public:
  // An output of one value decides by whether that is above `threshold`; a longer one by which
  // element of its last axis is largest; an integer by its value.
  explicit Agreement(double threshold) : threshold_(threshold) {}

  // `reference` has as many elements as `got`.
  void Add(std::span<const float> reference, const TensorView& got);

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
};

}  // namespace runnel
