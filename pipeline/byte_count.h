// The size of a tensor's data.
#pragma once

#include <cstdint>
#include <span>

#include "engine/tensor.h"

namespace runnel {

// For a shape that has passed the limits: the product is not checked.
inline int64_t ByteCount(DataType type, std::span<const int64_t> shape) {
  return ElementCount(shape) * static_cast<int64_t>(ByteSize(type));
}

}  // namespace runnel
