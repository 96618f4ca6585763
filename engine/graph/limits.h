// What a model may ask for. Within these bounds, arithmetic on sizes cannot overflow.
#pragma once

#include <cstdint>

#include "engine/tensor.h"

namespace runnel {

inline constexpr int kNewestOpset = 29;
inline constexpr int kMaxRank = 32;
// In one tensor, and along one axis of an empty one.
inline constexpr int64_t kMaxElements = INT32_MAX;
// Of subgraphs and function calls within one another.
inline constexpr int kMaxNesting = 32;
inline constexpr int64_t kMaxInlinedNodes = int64_t{1} << 18;
inline constexpr int64_t kMaxUnrolledNodes = int64_t{1} << 21;

// Throws ModelError for a negative size, and LimitError past the bounds above.
void CheckShape(const Shape& shape);

// The type with ONNX's number `code`. Throws ModelError if the engine lacks it.
DataType TypeFromCode(int64_t code);

}  // namespace runnel
