// The arithmetic of large products.
#pragma once

#include <cstdint>

namespace runnel {

enum class Precision : uint8_t { kFloat32, kBFloat16, kInt8 };

}  // namespace runnel
