// A result's elements, as text and in the order of time.
#pragma once

#include <charconv>
#include <string>
#include <vector>

#include "cli/formats/array.h"

namespace runnel {

// With the fewest digits that read back as the same float.
inline void AppendNumber(float value, DataType type, std::string& text) {
  char digits[32];
  char* const limit = digits + sizeof(digits);
  text.append(digits, IsFloat(type)
                          ? std::to_chars(digits, limit, value).ptr
                          : std::to_chars(digits, limit, static_cast<int64_t>(value)).ptr);
}

// The elements, with `axis` moved to the front.
inline std::vector<float> StepsAlong(const TensorView& tensor, size_t axis) {
  return SwapLeadingAxes(Floats(tensor), ElementCount(tensor.shape.first(axis)),
                         tensor.shape[axis]);
}

}  // namespace runnel
