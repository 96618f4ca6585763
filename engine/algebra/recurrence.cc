#include "engine/algebra/recurrence.h"

#include <algorithm>
#include <numeric>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"

namespace runnel {
namespace {

void Expect(const char* name, const std::optional<Value>& value, const Shape& shape) {
  if (value && value->shape() != shape) {
    Refuse(name, " has shape ", ShapeText(value->shape()), " for each direction; expected ",
           ShapeText(shape));
  }
}

void CheckShapes(const Cell& cell, const LayerInputs& inputs) {
  if (inputs.x.type() == DataType::kFloat64) {
    Refuse("float64 recurrent layers are not supported; export the model in float32");
  }
  if (inputs.x.rank() != 3 || inputs.r.rank() != 2 || inputs.r.size() == 0 ||
      inputs.x.shape()[2] == 0) {
    Refuse("X ", ShapeText(inputs.x.shape()), " and R ", ShapeText(inputs.r.shape()),
           " are not a sequence and recurrent weights");
  }
  const int64_t batch = inputs.x.shape()[1];
  const int64_t hidden = inputs.r.shape()[1];
  const int64_t sums = cell.gates() * hidden;
  Expect("R", inputs.r, {sums, hidden});
  Expect("W", inputs.w, {sums, inputs.x.shape()[2]});
  Expect("B", inputs.bias, {2 * sums});
  Expect("P", inputs.peepholes, {3 * hidden});
  Expect("initial_h", inputs.h, {batch, hidden});
  Expect("initial_c", inputs.c, {batch, hidden});
  Expect("sequence_lens", inputs.lengths, {batch});
}

// The lengths, checked, unless every row is known to run every step.
std::optional<Value> RaggedLengths(Builder& builder, const LayerInputs& inputs) {
  if (!inputs.lengths) return std::nullopt;
  const int64_t steps = inputs.x.shape()[0];
  const Value lengths = Cast(builder, *inputs.lengths, DataType::kFloat32);
  const Value most = Value::Scalar(static_cast<double>(steps));
  const Value clamped =
      Apply(builder, MapOp::kMin, {Apply(builder, MapOp::kMax, {lengths, Value::Scalar(0)}), most});
  Require(builder, Apply(builder, MapOp::kEqual, {clamped, lengths}),
          absl::StrCat("sequence_lens must be from 0 to the ", steps, " steps of X"));
  if (lengths.IsConstant() && std::ranges::count(lengths.floats(), steps) == lengths.size()) {
    return std::nullopt;
  }
  return lengths;
}

Factors CellWeights(const Value& weights) {
  if (!weights.IsConstant()) return weights.slots();
  return Matrix::ByColumns(weights.AsWeights(), weights.shape()[1]);
}

void ZeroPastLengths(Builder& builder, const Value& lengths, LayerOutputs& outputs) {
  const int64_t steps = outputs.y.shape()[0];
  std::vector<float> times(steps);
  std::iota(times.begin(), times.end(), 0.0F);
  const Value rows = Reshape(lengths, {lengths.size(), 1});
  const Value ran = Apply(builder, MapOp::kLess, {Value::Floats({steps, 1, 1}, times), rows});
  const Value zero = Value::Scalar(0, outputs.y.type());
  outputs.y = Apply(builder, MapOp::kWhere, {ran, outputs.y, zero});
  outputs.h = Apply(builder, MapOp::kWhere, {rows, outputs.h, zero});
  outputs.c = Apply(builder, MapOp::kWhere, {rows, outputs.c, zero});
}

}  // namespace

LayerOutputs Recur(Builder& builder, const Cell& cell, bool reverse, const LayerInputs& inputs) {
  CheckShapes(cell, inputs);
  const DataType type = inputs.x.type();
  const int64_t steps = inputs.x.shape()[0];
  const int64_t batch = inputs.x.shape()[1];
  const int64_t hidden = inputs.r.shape()[1];
  const int64_t sums = cell.gates() * hidden;
  const bool has_c = cell.kind == CellKind::kLstm;
  const auto zeros = [&](const Shape& shape) {
    return Expand(builder, Value::Scalar(0, type), shape);
  };
  const std::optional<Value> lengths = RaggedLengths(builder, inputs);
  const Value rest = zeros({batch, hidden});
  const auto resume = [&](const char* name, const std::optional<Value>& initial) {
    return builder.Resume({.name = absl::StrCat(reverse ? "reverse_" : "", name),
                           .kind = Site::Kind::kCell,
                           .extent = steps,
                           .reverse = reverse,
                           .ragged = lengths.has_value(),
                           .initial = initial.value_or(rest)});
  };
  Value h = resume("h", inputs.h);
  Value c = has_c ? resume("c", inputs.c) : rest;

  LayerOutputs outputs{.h = rest, .c = rest};
  if (steps == 0 || batch == 0) {
    outputs.y = zeros({steps, batch, hidden});
  } else {
    const Value bias = inputs.bias ? *inputs.bias : zeros({2 * sums});
    Value w_bias = Slice(builder, bias, 0, 0, sums);
    Value r_bias = Slice(builder, bias, 0, sums, sums);
    // The reset gate scales the recurrent bias in this one form. In all others, one bias will do.
    if (cell.kind != CellKind::kGru || !cell.linear_before_reset) {
      w_bias = Apply(builder, MapOp::kAdd, {w_bias, r_bias});
      r_bias = zeros({sums});
    }
    const std::vector<Slots> slots = builder.Emit(
        Recurrence{.cell = cell,
                   .reverse = reverse,
                   .steps = steps,
                   .batch = batch,
                   .width = inputs.x.shape()[2],
                   .hidden = hidden,
                   .x = builder.SlotsOf(inputs.x),
                   .w = CellWeights(inputs.w),
                   .r = CellWeights(inputs.r),
                   .w_bias = builder.SlotsOf(w_bias),
                   .r_bias = builder.SlotsOf(r_bias),
                   .peepholes = inputs.peepholes ? builder.SlotsOf(*inputs.peepholes) : Slots(),
                   .h = builder.SlotsOf(h),
                   .c = has_c ? builder.SlotsOf(c) : Slots(),
                   .lengths = lengths ? builder.SlotsOf(*lengths) : Slots(),
                   .x_step = inputs.x_step ? builder.SlotsOf(*inputs.x_step) : Slots()},
        {ElementCount(Shape{steps, batch, hidden}), has_c ? batch * hidden : 0});
    outputs.y = Value(type, {steps, batch, hidden}, slots[0]);
    outputs.h = h = Reshape(Slice(builder, outputs.y, 0, reverse ? 0 : steps - 1, 1), rest.shape());
    if (has_c) outputs.c = c = Value(type, rest.shape(), slots[1]);
  }
  const Value first = steps > 0 ? Slice(builder, outputs.y, 0, reverse ? steps - 1 : 0, 1) : h;
  if (has_c) builder.Suspend(c).first = first;
  builder.Suspend(h).first = first;
  if (lengths) ZeroPastLengths(builder, *lengths, outputs);
  return outputs;
}

}  // namespace runnel
