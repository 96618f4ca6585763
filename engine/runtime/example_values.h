// Made-up data that models accept.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

// Floats are small and positive, which suits a logarithm or a root. Integers are 1, which suits an
// index, a length, a mask and a divisor.
inline std::vector<float> ExampleValues(DataType type, int64_t count) {
  std::vector<float> values(count, 1.0F);
  if (!IsFloat(type)) return values;
  std::minstd_rand random;
  for (float& value : values) value = static_cast<float>(1 + random() % 127) / 256;
  return values;
}

}  // namespace runnel
