// Operators that draw random numbers. Each stream has its own.
#include <algorithm>
#include <cmath>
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

// The operators named "Like" take their shape and type from an input.
Shape DrawnShape(const Op& op) { return op.Has(0) ? op.Input(0).shape() : op.Get<Shape>("shape"); }

DataType DrawnType(const Op& op) {
  return op.Type("dtype", op.Has(0) ? op.Input(0).type() : DataType::kFloat32);
}

// The largest value of `type` below `high`, or else `low`.
float LastBelow(float high, float low, DataType type) {
  float last = RoundTo(type, high);
  for (float gap = high - std::nextafter(high, low); last >= high && last > low && gap > 0;
       gap *= 2) {
    last = RoundTo(type, std::max(high - gap, low));
    if (gap >= high - low) break;
  }
  return last;
}

}  // namespace

// By Box and Muller's transform.
Outputs LowerRandomNormal(const Op& op) {
  const Shape shape = DrawnShape(op);
  const Expr radius = Sqrt(Exponential(op, shape) * 2);
  const Expr normal = radius * Apply(MapOp::kCos, Uniform(op, shape) * (2 * std::numbers::pi));
  return (normal * op.Float("scale", 1) + op.Float("mean", 0)).Cast(DrawnType(op));
}

// No draw may round up to `high`: models take floor(u * n) as an index, and log(1 - u).
Outputs LowerRandomUniform(const Op& op) {
  const float low = op.Float("low", 0);
  const float high = op.Float("high", 1);
  if (!(low <= high && std::isfinite(high - low)))
    Refuse("it cannot draw from ", low, " to ", high);
  const DataType type = DrawnType(op);
  if (!IsFloat(type)) Refuse("it draws ", std::string(TypeName(type)), "; expected floating point");
  const Expr drawn = Uniform(op, DrawnShape(op)) * (high - low) + low;
  return Min(drawn, LastBelow(high, low, type)).Cast(type);
}

Outputs LowerBernoulli(const Op& op) {
  return Less(Uniform(op, DrawnShape(op)), op.Input(0).ToFloat()).Cast(DrawnType(op));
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
