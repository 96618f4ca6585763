// Operators that make constants, or give the same elements another shape.
#include <algorithm>
#include <cmath>

#include "engine/graph/limits.h"
#include "engine/ops/families.h"
#include "engine/ops/fraction.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

Expr IntVector(const Op& op, std::vector<int64_t> values) {
  const Shape shape = {std::ssize(values)};
  return op.Wrap(Value::Ints(shape, std::move(values)));
}

// How many of 0, 1, 2, ... are below `span`.
int64_t CountUpTo(const Op& op, double span) {
  if (!(span <= kMaxElements)) Refuse("the range has no end, or too many elements");
  return op.builder().Reserve({span > 0 ? static_cast<int64_t>(std::ceil(span)) : 0});
}

// Range(0, 1, 0.01) has 100 elements in PyTorch, which has the numbers as they were typed, and in
// TensorFlow, which divides in float32. It has 101 in ONNX Runtime, which also adds step by step.
Value FloatRange(const Op& op, DataType type, float start, float limit, float delta) {
  const Exporter exporter = op.walk().exporter();
  std::vector<float> values;
  if (exporter == Exporter::kPyTorch) {
    const double first = SimplestFraction(start);
    const double step = SimplestFraction(delta);
    values.resize(CountUpTo(op, (SimplestFraction(limit) - first) / step));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(first + i * step);
  } else if (exporter == Exporter::kTensorFlow || type != DataType::kFloat32) {
    values.resize(CountUpTo(op, (limit - start) / delta));
    for (size_t i = 0; i < values.size(); ++i) values[i] = RoundTo(type, start + i * delta);
  } else {
    values.resize(CountUpTo(op, (static_cast<double>(limit) - start) / delta));
    for (size_t i = 0; i < values.size(); ++i) values[i] = i == 0 ? start : values[i - 1] + delta;
  }
  const Shape shape = {std::ssize(values)};
  return Value::Floats(shape, std::move(values), type);
}

}  // namespace

Outputs LowerConstant(const Op& op) {
  if (const auto* value = op.Find<Value>("sparse_value")) return op.Wrap(*value);
  if (const auto* value = op.Find<float>("value_float")) return op.Wrap(Value::Scalar(*value));
  if (const auto* value = op.Find<int64_t>("value_int")) return op.Wrap(Value::Ints({}, {*value}));
  if (const auto* values = op.Find<std::vector<int64_t>>("value_ints")) {
    return IntVector(op, *values);
  }
  if (const auto* values = op.Find<std::vector<float>>("value_floats")) {
    return op.Wrap(Value::Floats({std::ssize(*values)}, *values));
  }
  return op.Wrap(op.Get<Value>("value"));
}

Outputs LowerConstantOfShape(const Op& op) {
  return op.Wrap(op.Get<Value>("value", Value::Scalar(0))).Reshape({}).Expand(op.KnownInts(0));
}

// What PyTorch writes for ConstantOfShape before opset 9.
Outputs LowerConstantFill(const Op& op) {
  const Shape shape = op.Flag("input_as_shape") ? op.KnownInts(0)
                      : op.Has(0)               ? op.Input(0).shape()
                                                : op.Ints("shape");
  const Expr value = op.Wrap(Value::Scalar(op.Float("value", 0)));
  return value.Cast(op.Type("dtype", DataType::kFloat32)).Expand(shape);
}

Outputs LowerRange(const Op& op) {
  const Expr start = op.Known(0).Reshape({});
  const Expr limit = op.Known(1).Reshape({});
  const Expr delta = op.Known(2).Reshape({});
  if (start.type() == DataType::kFloat64) {
    const int64_t count = CountUpTo(op, ((limit - start) / delta).doubles()[0]);
    return IntVector(op, Iota(0, count)).Cast(start.type()) * delta + start;
  }
  if (IsFloat(start.type())) {
    return op.Wrap(
        FloatRange(op, start.type(), start.floats()[0], limit.floats()[0], delta.floats()[0]));
  }
  const double span = static_cast<double>((limit - start).ints()[0]) / delta.ints()[0];
  return (IntVector(op, Iota(0, CountUpTo(op, span))) * delta + start).Cast(start.type());
}

Outputs LowerEyeLike(const Op& op) {
  const Expr x = op.Input(0, 2);
  return Equal(x.Positions(1) - x.Positions(0), op.Int("k", 0)).Cast(op.Type("dtype", x.type()));
}

Outputs LowerShape(const Op& op) {
  const Shape shape = op.Input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamp(op.Int("start", 0));
  const int64_t end = std::max(start, clamp(op.Int("end", rank)));
  return IntVector(op, {shape.begin() + start, shape.begin() + end});
}

Outputs LowerSize(const Op& op) { return op.Wrap(Value::Ints({}, {op.Input(0).size()})); }

Outputs LowerIdentity(const Op& op) { return {op.InputItem(0)}; }

Outputs LowerDropout(const Op& op) {
  const Expr x = op.Input(0);
  if (op.Has(2) && op.KnownInt(2) != 0 && !(op.Has(1) && IsAll(op.Input(1), 0))) {
    Refuse("it is in training mode; export the model for inference");
  }
  if (!op.Wants(1)) return x;
  const DataType mask_type = op.opset() < 10 ? x.type() : DataType::kBool;
  return {x, op.Wrap(Value::Scalar(1, mask_type)).Expand(x.shape())};
}

Outputs LowerReshape(const Op& op) {
  const Expr x = op.Input(0);
  Shape shape = op.KnownInts(1);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !op.Flag("allowzero")) shape[axis] = x.dim(axis);
  }
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) *open = 1;
  CheckShape(shape);
  if (open != shape.end()) {
    const int64_t rest = ElementCount(shape);
    if (rest == 0 || x.size() % rest != 0) {
      *open = kAnySize;
      Refuse("cannot reshape ", ShapeText(x.shape()), " to ", ShapeText(shape));
    }
    *open = x.size() / rest;
  }
  return x.Reshape(shape);
}

Outputs LowerFlatten(const Op& op) {
  const Expr x = op.Input(0);
  const int64_t given = op.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.Axis(given);
  return x.Reshape({x.Count(0, axis), x.Count(axis, x.rank())});
}

Outputs LowerSqueeze(const Op& op) {
  Expr x = op.Input(0);
  const Axes axes = CheckAxes(op.IntsFrom("axes", 1).value_or(Axes{}), x.rank());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const bool named = std::find(axes.begin(), axes.end(), axis) != axes.end();
    if (axes.empty() ? x.dim(axis) == 1 : named) x = x.Squeeze(axis);
  }
  return x;
}

Outputs LowerUnsqueeze(const Op& op) {
  Expr x = op.Input(0);
  const std::optional<Axes> given = op.IntsFrom("axes", 1);
  if (!given) Refuse("it names no axes");
  Axes axes = CheckAxes(*given, CheckRange("the rank", x.rank() + given->size(), 0, kMaxRank));
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) x = x.Unsqueeze(axis);
  return x;
}

}  // namespace runnel
