// Operators that draw random numbers. Each stream has its own.
#include <numbers>

#include "engine/ops/families.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

Expr Uniform(const Op& op, const Shape& shape) {
  return op.walk().random().Draw(shape, op.Float("seed", 0));
}

// Exponentially distributed, finite and above zero.
Expr Exponential(const Op& op, const Shape& shape) {
  return -Log(Max(Uniform(op, shape), 0x1p-25));
}

}  // namespace

// By Box and Muller's transform. RandomNormalLike takes its shape and type from an input.
Outputs LowerRandomNormal(const Op& op) {
  const Shape shape = op.Has(0) ? op.Input(0).shape() : op.Get<Shape>("shape");
  const DataType type = op.Type("dtype", op.Has(0) ? op.Input(0).type() : DataType::kFloat32);
  const Expr radius = Sqrt(Exponential(op, shape) * 2);
  const Expr normal = radius * Apply(MapOp::kCos, Uniform(op, shape) * (2 * std::numbers::pi));
  return (normal * op.Float("scale", 1) + op.Float("mean", 0)).Cast(type);
}

// The largest of the logits plus Gumbel noise is a draw from their softmax.
Outputs LowerMultinomial(const Op& op) {
  const Expr logits = op.Input(0, 2).ToFloat();
  const int64_t samples = CheckRange("sample_size", op.Int("sample_size", 1), 1);
  const Expr noise = Log(Exponential(op, {logits.dim(0), samples, logits.dim(1)}));
  return (logits.Unsqueeze(1) - noise)
      .ArgReduce(ReduceOp::kMax, 2)
      .Squeeze(2)
      .Cast(op.Type("dtype", DataType::kInt32));
}

}  // namespace runnel
