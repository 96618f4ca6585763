#include "engine/ops/convolution.h"

#include "engine/ops/families.h"
#include "engine/ops/sliding.h"

namespace runnel {
namespace {

Shape KernelOf(const Expr& weights) {
  if (weights.rank() < 3) Refuse("weights ", ShapeText(weights.shape()), " have no kernel axis");
  return {weights.shape().begin() + 2, weights.shape().end()};
}

// A transposed convolution of stride s is a plain one with s times the channels, one set for each
// phase of the output: y[q*s + p] is the sum over j of x[q - j*dilation] * w[tap(p, j)].
struct Phases {
  int64_t count;
  int64_t taps;
  int64_t dilation;
};

Phases PhasesOf(const Sliding& sliding, int axis) {
  const int64_t stride = sliding.window.strides[axis];
  if (stride == 1) return {1, sliding.kernel[axis], sliding.window.dilations[axis]};
  return {stride, (sliding.Span(axis) + stride - 1) / stride, 1};
}

// Reorders a kernel axis to [phases,taps], with zeros where a phase has no tap.
Expr SortTaps(const Expr& weights, const Sliding& sliding, int axis) {
  const Phases phases = PhasesOf(sliding, axis);
  const int64_t kernel = sliding.kernel[axis];
  const int64_t spacing = sliding.window.dilations[axis] / phases.dilation;
  std::vector<int64_t> taps;
  taps.reserve(weights.builder().Reserve({phases.count, phases.taps}));
  for (int64_t phase = 0; phase < phases.count; ++phase) {
    for (int64_t j = phases.taps - 1; j >= 0; --j) {
      const int64_t reach = j * phases.count + phase;
      taps.push_back(reach % spacing == 0 ? std::min(reach / spacing, kernel) : kernel);
    }
  }
  Shape blank = weights.shape();
  blank[axis + 2] = 1;
  return Concat({weights, weights.ZerosOf(blank)}, axis + 2).Take(axis + 2, taps);
}

// [C,M/groups,*kernel] to [M*phases,C/groups,*taps].
Expr PhaseWeights(Expr weights, const Sliding& sliding, int64_t groups) {
  const int axes = sliding.axes();
  Shape split = {groups, weights.dim(0) / groups, weights.dim(1)};
  Shape joined = {groups * weights.dim(1), weights.dim(0) / groups};
  Axes order = {0, 2};
  for (int axis = 0; axis < axes; ++axis) {
    const Phases phases = PhasesOf(sliding, axis);
    weights = SortTaps(weights, sliding, axis);
    split.insert(split.end(), {phases.count, phases.taps});
    joined[0] *= phases.count;
    joined.push_back(phases.taps);
    order.push_back(3 + 2 * axis);
  }
  order.push_back(1);
  for (int axis = 0; axis < axes; ++axis) order.push_back(4 + 2 * axis);
  return weights.Reshape(split).Transpose(order).Reshape(joined);
}

// [N,M*phases,*positions] to [N,M,*(positions*phases)].
Expr Interleave(const Expr& y, const std::vector<int64_t>& phases) {
  const int axes = static_cast<int>(phases.size());
  Shape split = {y.dim(0), y.dim(1) / ElementCount(phases)};
  Shape joined = split;
  Axes order = {0, 1};
  split.insert(split.end(), phases.begin(), phases.end());
  for (int axis = 0; axis < axes; ++axis) {
    split.push_back(y.dim(axis + 2));
    joined.push_back(y.dim(axis + 2) * phases[axis]);
    order.insert(order.end(), {2 + axes + axis, 2 + axis});
  }
  return y.Reshape(split).Transpose(order).Reshape(joined);
}

// The output's spatial sizes. Sets the padding where the node implies it.
Shape TransposedSizes(const Op& op, const Expr& x, Sliding& sliding) {
  const int axes = sliding.axes();
  const std::vector<int64_t> extra = op.Ints("output_padding", Shape(axes, 0));
  const Shape wanted = op.Ints("output_shape");
  if (std::ssize(extra) != axes || (!wanted.empty() && std::ssize(wanted) < axes)) {
    Refuse("output_padding and output_shape need ", axes, " entries");
  }
  Shape sizes;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t stride = sliding.window.strides[axis];
    const int64_t whole = (x.dim(axis + 2) - 1) * stride + sliding.Span(axis) +
                          CheckRange("output_padding", extra[axis], 0);
    int64_t size = whole - sliding.before[axis] - sliding.after[axis];
    if (!wanted.empty() || AutoPad(op).starts_with("SAME")) {
      size = wanted.empty() ? x.dim(axis + 2) * stride : wanted.end()[axis - axes];
      sliding.SplitPadding(op, axis, std::max<int64_t>(whole - CheckRange("a size", size, 1), 0));
    }
    sizes.push_back(CheckRange("the output's size", size, 1));
  }
  return sizes;
}

}  // namespace

Expr Conv(const Op& op, const Expr& x, const Expr& weights) {
  const Sliding sliding = ReadSliding(op, x, KernelOf(weights));
  return op.Wrap(
      Convolve(op.builder(), sliding.Pad(x, 0), weights, sliding.window, op.Int("group", 1)));
}

Expr AddChannelBias(const Op& op, const Expr& y, int index) {
  if (!op.Has(index)) return y;
  CheckShapeIs("the bias", op.Input(index), {y.dim(1)});
  return y + op.Input(index).Along(1, y.rank());
}

Outputs LowerConv(const Op& op) {
  return AddChannelBias(op, Conv(op, op.Input(0), op.Input(1)), 2);
}

Outputs LowerConvTranspose(const Op& op) {
  Expr x = op.Input(0);
  const Expr weights = op.Input(1);
  Sliding sliding = ReadExplicitSliding(op, x, KernelOf(weights));
  const int64_t groups = CheckRange("group", op.Int("group", 1), 1);
  if (weights.size() == 0 || weights.dim(0) != x.dim(1) || x.dim(1) % groups != 0) {
    Refuse("weights ", ShapeText(weights.shape()), " in ", groups, " groups do not suit input ",
           ShapeText(x.shape()));
  }
  const Shape sizes = TransposedSizes(op, x, sliding);
  Window window{Shape(sliding.axes(), 1)};
  for (int axis = 0; axis < sliding.axes(); ++axis) {
    const Phases phases = PhasesOf(sliding, axis);
    const int64_t first = sliding.before[axis] / phases.count;
    const int64_t last = (sliding.before[axis] + sizes[axis] - 1) / phases.count;
    const int64_t before = (phases.taps - 1) * phases.dilation - first;
    const int64_t after = last + 1 - x.dim(axis + 2);
    // With nothing cut off its front the result is causal, whatever is padded behind.
    if (first == 0) x = x.Pad(axis + 2, before, 0, x.Like(0));
    x = x.Pad(axis + 2, first == 0 ? 0 : before, after, x.Like(0));
    window.dilations.push_back(phases.dilation);
  }
  const Expr sorted = PhaseWeights(weights, sliding, groups);
  Expr y = Interleave(op.Wrap(Convolve(op.builder(), x, sorted, window, groups)),
                      sliding.window.strides);
  for (int axis = 0; axis < sliding.axes(); ++axis) {
    y = y.Slice(axis + 2, sliding.before[axis] % sliding.window.strides[axis], sizes[axis]);
  }
  return AddChannelBias(op, y, 2);
}

}  // namespace runnel
