// How a kernel slides over x [N,C,*spatial], for convolutions and pooling.
#pragma once

#include <vector>

#include "engine/algebra/products.h"
#include "engine/ops/op.h"

namespace runnel {

// One entry for each spatial axis.
struct Sliding {
  Shape kernel;
  Window window;
  std::vector<int64_t> before;
  std::vector<int64_t> after;

  int axes() const { return static_cast<int>(kernel.size()); }
  // From the first tap to the last, inclusive.
  int64_t Span(int axis) const { return (kernel[axis] - 1) * window.dilations[axis] + 1; }
  // Shares `total` between both ends as the node's auto_pad says.
  void SplitPadding(const Op& op, int axis, int64_t total);
  Expr Pad(Expr x, double fill) const;
};

// "NOTSET", "VALID", "SAME_UPPER" or "SAME_LOWER".
std::string_view AutoPad(const Op& op);
// Reads kernel_shape, strides, dilations and pads, but leaves auto_pad's SAME to the caller.
Sliding ReadExplicitSliding(const Op& op, const Expr& x, const Shape& kernel);
Sliding ReadSliding(const Op& op, const Expr& x, const Shape& kernel);

}  // namespace runnel
