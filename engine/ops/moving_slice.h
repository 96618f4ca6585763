// A Slice whose place a stream's data decides, and whose length it does not.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/ops/expr.h"

namespace runnel {

// `to - from`, for two integer scalars, if that is the same whatever a stream's data holds. It is
// 4 from `n * 4` to `(n + 1) * 4`.
std::optional<int64_t> KnownDistance(const Expr& from, const Expr& to);

// ONNX's Slice of one axis, if the distance from `start` to `end` is known and fits the axis. Where
// an end of the axis would cut it short, the chunk fails.
std::optional<Expr> MovingSlice(const Expr& x, int axis, const Expr& start, const Expr& end,
                                int64_t step);

}  // namespace runnel
