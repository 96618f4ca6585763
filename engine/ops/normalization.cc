#include "engine/ops/normalization.h"

#include "engine/ops/families.h"

namespace runnel {
namespace {

float Epsilon(const Op& op) { return op.Float("epsilon", 1e-5F); }

Axes FromAxis(const Op& op, const Expr& x, int64_t otherwise) {
  return Iota(x.Axis(op.Int("axis", otherwise)), x.rank());
}

// Before opset 13, the axes from `axis` on were taken as one.
Axes SoftmaxAxes(const Op& op, const Expr& x) {
  return op.opset() < 13 ? FromAxis(op, x, x.rank() > 1 ? 1 : 0) : Axes{x.Axis(op.Int("axis", -1))};
}

Expr PerChannel(const Op& op, int index, const Expr& x) {
  Expr values = op.Input(index);
  // With spatial=0, which opset 7 allows, there is one value for each element of an image.
  if (!op.Flag("spatial", true) && values.rank() > 1) return values;
  CheckShapeIs(absl::StrCat("input ", index), values, {x.rank() > 1 ? x.dim(1) : 1});
  return x.rank() > 1 ? values.Along(1, x.rank()) : values;
}

Expr ScaleAndShift(const Op& op, const Expr& y) {
  const Expr scaled = y * op.Input(1);
  return op.Has(2) ? scaled + op.Input(2) : scaled;
}

Outputs TrainingBatchNormalization(const Op& op, const Expr& x) {
  Axes axes = Iota(1, x.rank());
  axes.at(0) = 0;
  const Standardized batch = Standardize(x, axes, Epsilon(op));
  const Expr centred = x - batch.mean;
  const float momentum = op.Float("momentum", 0.9F);
  const auto running = [&](int index, const Expr& current) {
    return op.Input(index) * momentum + current.Flatten() * (1 - momentum);
  };
  return {batch.y * PerChannel(op, 1, x) + PerChannel(op, 2, x), running(3, batch.mean),
          running(4, (centred * centred).Mean(axes))};
}

}  // namespace

Standardized Standardize(const Expr& x, const Axes& axes, float epsilon) {
  const Expr mean = x.Mean(axes);
  const Expr centred = x - mean;
  const Expr inverse_deviation = 1 / Sqrt((centred * centred).Mean(axes) + epsilon);
  return {centred * inverse_deviation, mean, inverse_deviation};
}

Expr Softmax(const Expr& x, const Axes& axes) {
  const Expr weights = Exp(x - x.Reduce(ReduceOp::kMax, axes));
  return weights / weights.Sum(axes);
}

Outputs LowerBatchNormalization(const Op& op) {
  const Expr x = op.Input(0);
  // Before opset 14, more outputs were the sign of training.
  const bool training = op.Flag("training_mode", op.opset() < 14 && op.output_count() > 1 &&
                                                     op.node().outputs[1] != kNoValue);
  if (training && x.rank() > 1) return TrainingBatchNormalization(op, x);
  const Expr factor = PerChannel(op, 1, x) / Sqrt(PerChannel(op, 4, x) + Epsilon(op));
  const Expr offset = PerChannel(op, 2, x) - PerChannel(op, 3, x) * factor;
  return x * factor + offset;
}

Outputs LowerInstanceNormalization(const Op& op) {
  const Expr x = op.Input(0);
  const Expr y = Standardize(x, Iota(2, x.rank()), Epsilon(op)).y;
  return y * PerChannel(op, 1, x) + PerChannel(op, 2, x);
}

Outputs LowerGroupNormalization(const Op& op) {
  const Expr x = op.Input(0);
  const int64_t groups = CheckRange("num_groups", op.Int("num_groups"), 1, x.dim(1));
  const Expr grouped = x.Reshape({x.dim(0), groups, x.dim(1) / groups, x.Count(2, x.rank())});
  // Opset 18 has a scale for each group, and opset 21 one for each channel.
  const auto parameter = [&](int index) {
    return op.Input(index).Reshape({groups, op.Input(index).size() / groups, 1});
  };
  const Expr y = Standardize(grouped, {2, 3}, Epsilon(op)).y;
  return (y * parameter(1) + parameter(2)).Reshape(x.shape());
}

Outputs LowerLayerNormalization(const Op& op) {
  const Expr x = op.Input(0);
  const Standardized result = Standardize(x, FromAxis(op, x, -1), Epsilon(op));
  return {ScaleAndShift(op, result.y), result.mean.ToFloat(), result.inverse_deviation.ToFloat()};
}

Outputs LowerRmsNormalization(const Op& op) {
  const Expr x = op.Input(0);
  return ScaleAndShift(op, x * (1 / Sqrt((x * x).Mean(FromAxis(op, x, -1)) + Epsilon(op))));
}

Outputs LowerMeanVarianceNormalization(const Op& op) {
  const Expr x = op.Input(0);
  const Axes axes = CheckAxes(op.Ints("axes", {0, 2, 3}), x.rank());
  const Expr centred = x - x.Mean(axes);
  return centred / (Sqrt((centred * centred).Mean(axes)) + op.Float("epsilon", 1e-9F));
}

Outputs LowerLpNormalization(const Op& op) {
  const Expr x = op.Input(0);
  const Axes axes = {x.Axis(op.Int("axis", -1))};
  const bool squares = CheckRange("p", op.Int("p", 2), 1, 2) == 2;
  const Expr norm = squares ? Sqrt((x * x).Sum(axes)) : Abs(x).Sum(axes);
  return Where(Equal(norm, 0), 0, x / norm);
}

Outputs LowerSoftmax(const Op& op) { return Softmax(op.Input(0), SoftmaxAxes(op, op.Input(0))); }

Outputs LowerLogSoftmax(const Op& op) {
  const Expr x = op.Input(0);
  const Axes axes = SoftmaxAxes(op, x);
  const Expr shifted = x - x.Reduce(ReduceOp::kMax, axes);
  return shifted - Log(Exp(shifted).Sum(axes));
}

Outputs LowerHardmax(const Op& op) {
  const Expr x = op.Input(0);
  const Axes axes = SoftmaxAxes(op, x);
  const int end = axes.back() + 1;
  const Expr rows = x.Reshape({x.Count(0, axes[0]), x.Count(axes[0], end), x.Count(end, x.rank())});
  return Equal(rows.ArgReduce(ReduceOp::kMax, 1), rows.Positions(1))
      .Cast(x.type())
      .Reshape(x.shape());
}

}  // namespace runnel
