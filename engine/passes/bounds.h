// Bounds on the values of each block, found from those of literals and of the inputs' types.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

// Both ends are included. A NaN lies within any bounds.
struct Bounds {
  double low = -INFINITY;
  double high = INFINITY;

  static Bounds OfType(DataType type);
  bool IsWithin(Bounds outer) const { return low >= outer.low && high <= outer.high; }
};

// The integers that float32 holds, and computes with, exactly.
inline constexpr Bounds kSmallIntegers = {-kMaxExactInteger, kMaxExactInteger};

// Of the result of `op` in `type`, before an integer type wraps it.
Bounds BoundsOfMap(MapOp op, DataType type, const std::vector<Bounds>& operands);
Bounds BoundsOfReduction(ReduceOp op, Bounds terms, int64_t count);

// Knows the literals and the inputs at once, and other blocks as it is told of them.
class BlockBounds {
 public:
  explicit BlockBounds(const Program& program);

  Bounds Of(const Slots& slots);
  void Set(const Slots& output, Bounds bounds);

 private:
  Bounds OfBlock(int index);

  const Program& program_;
  std::vector<std::optional<Bounds>> known_;
};

}  // namespace runnel
