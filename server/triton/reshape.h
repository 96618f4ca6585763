// A repository's `reshape`: the same elements under one shape for clients, and another for the
// model.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/tensor.h"

namespace runnel::triton {

// `to`, with the sizes that `shape` has where `from` is free. [2,5] from [2,any] to [2,1,any] gives
// [2,1,5]. Unset if `shape` does not fit `from`. Both have as many free axes.
inline std::optional<Shape> Reshaped(std::span<const int64_t> shape, const Shape& from, Shape to) {
  if (shape.size() != from.size()) return std::nullopt;
  size_t free = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kAnySize) {
      if (from[axis] != shape[axis]) return std::nullopt;
      continue;
    }
    while (to[free] != kAnySize) ++free;
    to[free++] = shape[axis];
  }
  return to;
}

}  // namespace runnel::triton
