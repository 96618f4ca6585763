// Caffe2's LSTMUnit, which is one step of an LSTM after its products, and its gradient.
#include "engine/ops/families.h"

namespace runnel {
namespace {

// What both operators make of their first inputs.
struct Step {
  Expr h_prev;
  Expr c_prev;
  // The gates, after their activations.
  Expr i, f, o, g;
  // [1,N,1]: whether a row is still within its length.
  Expr live;
  // The index of the first input after these.
  int rest;
};

Step ReadStep(const Op& op) {
  const Expr h_prev = op.Input(0, 3);
  const int64_t rows = h_prev.dim(1);
  const int64_t hidden = h_prev.dim(2);
  const Expr sums = op.Input(2);
  CheckShapeIs("h_prev", h_prev, {1, rows, hidden});
  CheckShapeIs("c_prev", op.Input(1), {1, rows, hidden});
  CheckShapeIs("gates", sums, {1, rows, 4 * hidden});
  const auto sum = [&](int gate) { return sums.Slice(2, gate * hidden, hidden); };
  const bool has_lengths = op.Flag("sequence_lengths", true);
  return {.h_prev = h_prev,
          .c_prev = op.Input(1),
          .i = Sigmoid(sum(0)),
          .f = Sigmoid(sum(1) + op.Float("forget_bias", 0)),
          .o = Sigmoid(sum(2)),
          .g = Tanh(sum(3)),
          .live = has_lengths ? Less(op.Input(4).Reshape({}), op.Input(3).Reshape({1, rows, 1}))
                              : op.Wrap(Value::Scalar(1, DataType::kBool)),
          .rest = has_lengths ? 5 : 4};
}

// A row past its length passes `through` on, or zeros under drop_states.
Expr WhileLive(const Op& op, const Step& step, const Expr& value, const Expr& through) {
  return Where(step.live, value, op.Flag("drop_states") ? through.Like(0) : through);
}

}  // namespace

Outputs LowerLstmUnit(const Op& op) {
  const Step step = ReadStep(op);
  CheckRange("the number of inputs", op.input_count(), 3, step.rest);
  const Expr c = step.f * step.c_prev + step.i * step.g;
  return {WhileLive(op, step, step.o * Tanh(c), step.h_prev), WhileLive(op, step, c, step.c_prev)};
}

Outputs LowerLstmUnitGradient(const Op& op) {
  const Step step = ReadStep(op);
  CheckRange("the number of inputs", op.input_count(), step.rest + 4, step.rest + 4);
  const auto input = [&](const char* name, int offset) {
    CheckShapeIs(name, op.Input(step.rest + offset), step.h_prev.shape());
    return op.Input(step.rest + offset);
  };
  const Expr tanh_c = Tanh(input("c", 1));
  const Expr dh = input("dh", 2);
  const Expr dc = input("dc", 3);
  const Expr dc_whole = dc + dh * step.o * (1 - tanh_c * tanh_c);
  const Expr dgates = Concat(
      {dc_whole * step.g * step.i * (1 - step.i), dc_whole * step.c_prev * step.f * (1 - step.f),
       dh * tanh_c * step.o * (1 - step.o), dc_whole * step.i * (1 - step.g * step.g)},
      2);
  return {WhileLive(op, step, dh.ZerosOf(dh.shape()), dh),
          WhileLive(op, step, dc_whole * step.f, dc), Where(step.live, dgates, 0)};
}

}  // namespace runnel
