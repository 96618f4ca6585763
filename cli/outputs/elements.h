// A result's elements in the order of time.
#pragma once

#include <vector>

#include "formats/array.h"

namespace runnel {

// The words of the elements, with `axis` moved to the front.
inline std::vector<float> StepsAlong(const TensorView& tensor, size_t axis) {
  return SwapLeadingAxes(Words(tensor), ElementCount(tensor.shape.first(axis)), tensor.shape[axis]);
}

}  // namespace runnel
