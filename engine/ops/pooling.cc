// Pooling over windows, and over whole images.
#include <algorithm>
#include <limits>

#include "engine/ops/families.h"
#include "engine/ops/sliding.h"
#include "engine/values/fold.h"

namespace runnel {
namespace {

struct Pooling {
  // With ceil_mode, `after` reaches the end of the last window.
  Sliding sliding;
  std::vector<int64_t> stated_after;

  Expr Apply(ReduceOp how, const Expr& x, double fill) const {
    return x.With(Pool(x.builder(), how, sliding.Pad(x, fill), sliding.kernel, sliding.window));
  }
};

Pooling ReadPooling(const Op& op, const Expr& x) {
  Pooling pooling{ReadSliding(op, x, op.Get<Shape>("kernel_shape"))};
  Sliding& sliding = pooling.sliding;
  pooling.stated_after = sliding.after;
  for (int axis = 0; axis < sliding.axes() && op.Flag("ceil_mode"); ++axis) {
    const int64_t stride = sliding.window.strides[axis];
    const int64_t data_end = sliding.before[axis] + x.dim(axis + 2);
    const int64_t room = data_end + sliding.after[axis] - sliding.Span(axis);
    const int64_t last_start = (room + stride - 1) / stride * stride;
    // A window that would start in the padding behind is dropped.
    if (last_start < data_end) sliding.after[axis] += last_start - room;
  }
  return pooling;
}

// How many taps of each window along `axis` count towards an average.
Expr TapCounts(const Op& op, const Pooling& pooling, const Expr& x, const Expr& sums, int axis) {
  const Sliding& sliding = pooling.sliding;
  const bool with_pads = op.Flag("count_include_pad");
  const int64_t low = with_pads ? 0 : sliding.before[axis];
  const int64_t high =
      sliding.before[axis] + x.dim(axis + 2) + (with_pads ? pooling.stated_after[axis] : 0);
  const int64_t dilation = sliding.window.dilations[axis];
  if (with_pads && dilation > 1 && sliding.after[axis] > pooling.stated_after[axis]) {
    Refuse("runtimes disagree on ceil_mode with count_include_pad and dilations; pad explicitly");
  }
  std::vector<float> counts(op.builder().Reserve({sums.dim(axis + 2)}));
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto taps_before = [&](int64_t position) {
      const int64_t distance = position - static_cast<int64_t>(i) * sliding.window.strides[axis];
      return std::clamp<int64_t>((distance + dilation - 1) / dilation, 0, sliding.kernel[axis]);
    };
    counts[i] = static_cast<float>(std::max<int64_t>(taps_before(high) - taps_before(low), 1));
  }
  const Expr each = op.Wrap(Value::Floats({std::ssize(counts)}, counts));
  return !counts.empty() && IsAll(each, counts[0]) ? each.Like(counts[0])
                                                   : each.Along(axis + 2, x.rank());
}

// The offset in `x` of the first tap of each window that holds its maximum `y`.
Expr MaxIndices(const Op& op, const Sliding& sliding, const Expr& x, const Expr& y, double fill) {
  Axes order = Iota(0, x.rank());
  if (op.Flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  Expr offsets = op.Wrap(Value::Ints({}, {0}));
  for (const int64_t axis : order) offsets = offsets * x.dim(axis) + x.Positions(axis);
  const Expr values = sliding.Pad(x, fill);
  offsets = sliding.Pad(offsets, -1);
  Expr found = offsets.Like(-1);
  for (int64_t tap = ElementCount(sliding.kernel) - 1; tap >= 0; --tap) {
    Expr value = values;
    Expr offset = offsets;
    for (int64_t axis = sliding.axes() - 1, rest = tap; axis >= 0; rest /= sliding.kernel[axis--]) {
      const int64_t start = rest % sliding.kernel[axis] * sliding.window.dilations[axis];
      value = value.Slice(axis + 2, start, y.dim(axis + 2), sliding.window.strides[axis]);
      offset = offset.Slice(axis + 2, start, y.dim(axis + 2), sliding.window.strides[axis]);
    }
    found = Where(And(LessOrEqual(0, offset), Equal(value, y)), offset, found);
  }
  return found;
}

}  // namespace

Outputs LowerMaxPool(const Op& op) {
  const Expr x = op.Input(0);
  const Pooling pooling = ReadPooling(op, x);
  // Finite, because padding in front may become a stream's state.
  const double fill = IsFloat(x.type()) ? std::numeric_limits<float>::lowest()
                                        : std::max(RangeOf(x.type()).low, -kMaxExactInteger);
  const Expr y = pooling.Apply(ReduceOp::kMax, x, fill);
  if (!op.Wants(1)) return y;
  return {y, MaxIndices(op, pooling.sliding, x, y, fill)};
}

Expr AveragePool(const Op& op, const Expr& x) {
  const Pooling pooling = ReadPooling(op, x);
  const Expr sums = pooling.Apply(ReduceOp::kSum, x, 0);
  Expr counts = op.Wrap(Value::Scalar(1));
  for (int axis = 0; axis < pooling.sliding.axes(); ++axis) {
    counts = counts * TapCounts(op, pooling, x, sums, axis);
  }
  return sums / counts;
}

Outputs LowerAveragePool(const Op& op) { return AveragePool(op, op.Input(0)); }

Outputs LowerLpPool(const Op& op) {
  const Expr x = op.Input(0);
  const double p = CheckRange("p", op.Int("p", 2), 1);
  const Expr sums = ReadPooling(op, x).Apply(ReduceOp::kSum, Apply(MapOp::kPow, Abs(x), p), 0);
  return Apply(MapOp::kPow, sums, 1 / p);
}

Outputs LowerGlobalAveragePool(const Op& op) {
  return op.Input(0).Mean(Iota(2, op.Input(0).rank()));
}

Outputs LowerGlobalMaxPool(const Op& op) {
  return op.Input(0).Reduce(ReduceOp::kMax, Iota(2, op.Input(0).rank()));
}

}  // namespace runnel
