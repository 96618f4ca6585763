#include "engine/ops/sliding.h"

#include <algorithm>

#include "engine/ops/walk.h"

namespace runnel {
namespace {

// Keeps products of two of them far from overflow.
constexpr int64_t kLargestStep = int64_t{1} << 24;

std::vector<int64_t> ReadEach(const Op& op, const char* name, size_t count, int64_t least) {
  std::vector<int64_t> values = op.IntForEach(name, count, least);
  for (const int64_t value : values) CheckRange(name, value, least, kLargestStep);
  return values;
}

// With a stride above the kernel, SAME windows may leave a `surplus` of elements over. TensorFlow
// starts at the first element even so. ONNX Runtime centres the windows, and rounds that otherwise
// for a convolution than for pooling.
int64_t SkippedInFront(const Op& op, int64_t surplus) {
  if (op.walk().exporter() == Exporter::kTensorFlow) return 0;
  const bool pools = op.node().op.ends_with("Pool");
  return (surplus - (pools ? 0 : 1) - (AutoPad(op) == "SAME_LOWER" ? 1 : 0)) / 2;
}

}  // namespace

void Sliding::SplitPadding(const Op& op, int axis, int64_t total) {
  const int64_t smaller = total >> 1;  // Rounds down, also below zero.
  before[axis] = AutoPad(op) == "SAME_UPPER" ? smaller : total - smaller;
  after[axis] = total - before[axis];
}

Expr Sliding::Pad(Expr x, double fill) const {
  for (int axis = 0; axis < axes(); ++axis) {
    // A first window that holds only the first element is causal, whatever is padded behind.
    const int64_t causal = before[axis] >= Span(axis) - 1 ? before[axis] : 0;
    if (causal > 0) x = x.Pad(axis + 2, causal, 0, x.Like(fill));
    x = x.Pad(axis + 2, before[axis] - causal, after[axis], x.Like(fill));
  }
  return x;
}

std::string_view AutoPad(const Op& op) {
  return op.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Sliding ReadExplicitSliding(const Op& op, const Expr& x, const Shape& kernel) {
  const size_t axes = kernel.size();
  if (axes == 0 || x.shape().size() != axes + 2) {
    Refuse("a kernel of ", ShapeText(kernel), " does not suit input ", ShapeText(x.shape()));
  }
  if (const Shape stated = op.Ints("kernel_shape"); !stated.empty() && stated != kernel) {
    Refuse("kernel_shape is ", ShapeText(stated), ", but the weights have ", ShapeText(kernel));
  }
  for (const int64_t size : kernel) CheckRange("a kernel size", size, 1, kLargestStep);
  std::vector<int64_t> pads = ReadEach(op, "pads", 2 * axes, 0);
  if (AutoPad(op) != "NOTSET") pads.assign(2 * axes, 0);
  return {kernel,
          {ReadEach(op, "strides", axes, 1), ReadEach(op, "dilations", axes, 1)},
          {pads.begin(), pads.begin() + axes},
          {pads.begin() + axes, pads.end()}};
}

Sliding ReadSliding(const Op& op, const Expr& x, const Shape& kernel) {
  Sliding sliding = ReadExplicitSliding(op, x, kernel);
  if (!AutoPad(op).starts_with("SAME")) return sliding;
  for (int axis = 0; axis < sliding.axes(); ++axis) {
    const int64_t size = x.dim(axis + 2);
    const int64_t stride = sliding.window.strides[axis];
    const int64_t last_start = (size - 1) / stride * stride;
    const int64_t total = last_start + sliding.Span(axis) - size;
    if (total >= 0) {
      sliding.SplitPadding(op, axis, total);
    } else {
      sliding.before[axis] = -SkippedInFront(op, -total);
    }
  }
  return sliding;
}

}  // namespace runnel
