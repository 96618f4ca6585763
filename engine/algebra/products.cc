#include "engine/algebra/products.h"

#include <algorithm>
#include <numeric>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/structure/fourier.h"
#include "engine/structure/sparse.h"
#include "engine/values/fold.h"

namespace runnel {
namespace {

// With fewer outputs in a group, lanes are better spent across groups.
constexpr int64_t kNarrowestGroupProduct = 4;

Shape Joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value SwapLastAxes(Builder& builder, const Value& x) {
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.rank() - 1], order[x.rank() - 2]);
  return Transpose(builder, x, order);
}

Value Zeros(Builder& builder, const Shape& shape) {
  return Expand(builder, Value::Scalar(0), shape);
}

Value MultiplyByWeights(Builder& builder, Grid a, const Matrix& weights) {
  if (std::optional<Value> result = MultiplyByFourierBasis(builder, a, weights)) return *result;
  if (std::optional<Value> result = MultiplyBySparse(builder, a, weights)) return *result;
  const Shape shape = {std::ssize(a.rows), weights.columns};
  return builder.Emit(Product{std::move(a), weights}, DataType::kFloat32, shape);
}

Grid RowsOf(const Value& a) {
  const int64_t k = a.shape().back();
  return {a.slots(), a.shape(), IndexList::Offsets({a.size() / k}, {k}), Offsets({k}, {1})};
}

// a [...,k] is data, and b [k,n], or [n,k] if `transposed`, a constant.
Value MultiplyRows(Builder& builder, const Value& a, const Value& b, int64_t n, bool transposed) {
  const int64_t k = a.shape().back();
  return MultiplyByWeights(
      builder, RowsOf(a),
      transposed ? Matrix::ByColumns(b.AsWeights(), k) : Matrix::ByRows(b.AsWeights(), n));
}

// a [...,m,k] and b [...,k,n] give `shape` [...,m,n], in some arrangement of its axes.
Value MultiplyBatches(Builder& builder, const Value& a, const Value& b, const Shape& shape) {
  const Shape batch(shape.begin(), shape.end() - 2);
  const int64_t count = ElementCount(batch);
  const int64_t m = shape.end()[-2];
  const int64_t n = shape.back();
  const int64_t k = a.shape().back();
  const Shape a_shape = Joined(batch, {m, k});
  const Shape b_shape = Joined(batch, {k, n});
  builder.Reserve(shape);
  if (a.IsConstant() == b.IsConstant()) {
    const Value left = Reshape(Expand(builder, a, a_shape), {count, m, k});
    const Value right = Reshape(Expand(builder, b, b_shape), {count, k, n});
    if (a.IsConstant()) return FoldProduct(left, right);
    return builder.Emit(DataProduct{builder.SlotsOf(left), builder.SlotsOf(right), count, m, k, n},
                        DataType::kFloat32, shape);
  }
  std::vector<int64_t> a_strides = BroadcastStrides(a.shape(), a_shape);
  std::vector<int64_t> b_strides = BroadcastStrides(b.shape(), b_shape);
  a_strides.back() = 0;
  b_strides.end()[-2] = 0;
  Grid left{builder.SlotsOf(a), a.shape(), IndexList::Offsets(shape, a_strides), Offsets({k}, {1})};
  Grid right{builder.SlotsOf(b), b.shape(), IndexList::Offsets(shape, b_strides),
             Offsets({k}, {n})};
  return builder.Emit(Reduce{ReduceOp::kSum, std::move(left), std::move(right)}, DataType::kFloat32,
                      shape);
}

// Both operands have two axes or more.
Value MultiplyMatrices(Builder& builder, const Value& a, const Value& b, bool transpose_b) {
  const int64_t k = b.shape().end()[transpose_b ? -1 : -2];
  const int64_t n = b.shape().end()[transpose_b ? -2 : -1];
  const int64_t m = a.shape().end()[-2];
  if (a.shape().back() != k) {
    Refuse("shapes ", ShapeText(a.shape()), " and ", ShapeText(b.shape()),
           transpose_b ? " (transposed)" : "", " cannot be multiplied");
  }
  const Shape batch = BroadcastShapes({a.shape().begin(), a.shape().end() - 2},
                                      {b.shape().begin(), b.shape().end() - 2});
  const Shape shape = Joined(batch, {m, n});
  if (a.size() == 0 || b.size() == 0) return Zeros(builder, shape);
  if (!a.IsConstant() && b.IsConstant() && b.size() == k * n) {
    return Reshape(MultiplyRows(builder, a, b, n, transpose_b), shape);
  }
  if (a.IsConstant() && !b.IsConstant()) {
    const Value rows = transpose_b ? b : SwapLastAxes(builder, b);
    return SwapLastAxes(builder, MultiplyMatrices(builder, rows, a, true));
  }
  if (!a.IsConstant() && b.IsConstant() && a.size() == m * k) {
    // Many matrices on the same rows are one wide matrix.
    const int64_t count = ElementCount(batch);
    const Value wide =
        MultiplyRows(builder, a, transpose_b ? b : SwapLastAxes(builder, b), count * n, true);
    return Reshape(Transpose(builder, Reshape(wide, {m, count, n}), {1, 0, 2}), shape);
  }
  const Value right = transpose_b ? SwapLastAxes(builder, b) : b;
  if (!a.IsConstant() && b.IsConstant() && n >= kNarrowestGroupProduct) {
    const int64_t count = ElementCount(batch);
    const Value as = Reshape(Expand(builder, a, Joined(batch, {m, k})), {count, m, k});
    const Value bs = Reshape(Expand(builder, right, Joined(batch, {k, n})), {count, k, n});
    std::vector<Value> parts;
    parts.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      parts.push_back(MultiplyRows(builder, Slice(builder, as, 0, i, 1),
                                   Slice(builder, bs, 0, i, 1), n, false));
    }
    return Reshape(Concat(builder, parts, 0), shape);
  }
  return Reshape(MultiplyBatches(builder, a, right, shape), shape);
}

// Where a window over x [N,C,*spatial] stops, and the strides of its stops and of its taps.
struct Sweep {
  Shape positions;
  std::vector<int64_t> position_strides;
  std::vector<int64_t> tap_strides;
  int64_t batch_stride;
  int64_t channel_stride;
};

Sweep SweepOver(const Value& x, const Shape& kernel, const Window& window) {
  const size_t axes = kernel.size();
  if (x.shape().size() != axes + 2 || window.strides.size() != axes ||
      window.dilations.size() != axes) {
    Refuse("a window of ", ShapeText(kernel), " does not suit shape ", ShapeText(x.shape()));
  }
  const std::vector<int64_t> strides = Strides(x.shape());
  Sweep sweep{.batch_stride = strides[0], .channel_stride = strides[1]};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = x.shape()[axis + 2];
    const int64_t step = window.strides[axis];
    const int64_t dilation = kernel[axis] == 1 ? 1 : window.dilations[axis];
    if (kernel[axis] < 1 || step < 1 || dilation < 1) {
      Refuse("kernel sizes, strides and dilations must be positive");
    }
    if (size == 0 || kernel[axis] - 1 > (size - 1) / dilation) {
      Refuse("a window of ", ShapeText(kernel), " is larger than its padded input ",
             ShapeText(x.shape()));
    }
    sweep.positions.push_back((size - 1 - (kernel[axis] - 1) * dilation) / step + 1);
    sweep.position_strides.push_back(std::min(step, size) * strides[axis + 2]);
    sweep.tap_strides.push_back(dilation * strides[axis + 2]);
  }
  return sweep;
}

// [N,*positions,M] to [N,M,*positions].
Value ChannelsFirst(Builder& builder, const Value& x) {
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return Transpose(builder, x, order);
}

}  // namespace

Value MatMul(Builder& builder, const Value& a, const Value& b, bool transpose_b) {
  if (a.rank() == 0 || b.rank() == 0) Refuse("a scalar is not a matrix");
  const Value left = a.rank() == 1 ? Reshape(a, {1, a.size()}) : a;
  const Value right = b.rank() == 1 ? Reshape(b, {1, b.size()}) : b;
  const Value result = MultiplyMatrices(builder, left, right, transpose_b || b.rank() == 1);
  Shape shape = result.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return AsResult(builder, Reshape(result, shape), a.type());
}

Value MatMulOfBytes(Builder& builder, const Value& a, const Value& b) {
  const bool is_layer = !a.IsConstant() && a.rank() > 0 && a.size() > 0 && b.IsConstant() &&
                        b.rank() == 2 && b.size() > 0 && b.shape()[0] == a.shape().back();
  if (!is_layer) return MatMul(builder, a, b);
  Shape shape = a.shape();
  shape.back() = b.shape()[1];
  const Matrix weights = Matrix::ByRows(b.AsWeights(), shape.back());
  return builder.Emit(Product{.a = RowsOf(a), .weights = weights, .takes_bytes = true},
                      DataType::kFloat32, shape);
}

Value Convolve(Builder& builder, const Value& x, const Value& weights, const Window& window,
               int64_t groups) {
  if (weights.rank() < 3 || x.rank() != weights.rank() || groups < 1 ||
      weights.shape()[0] % groups != 0 || x.shape()[1] % groups != 0 ||
      x.shape()[1] / groups != weights.shape()[1]) {
    Refuse("weights ", ShapeText(weights.shape()), " in ", groups, " groups do not suit input ",
           ShapeText(x.shape()));
  }
  const Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  const Sweep sweep = SweepOver(x, kernel, window);
  const int64_t batch = x.shape()[0];
  const int64_t outputs = weights.shape()[0] / groups;
  const int64_t channels = weights.shape()[1];
  const Shape shape = Joined({batch, groups * outputs}, sweep.positions);
  // Keras convolves zeros for a cell's first state, which must be known to be constant.
  const bool blank = x.IsConstant() && std::ranges::count(*x.AsFloats(), 0.0F) == x.size();
  if (builder.Reserve(shape) == 0 || channels == 0 || blank) {
    return AsResult(builder, Zeros(builder, shape), x.type());
  }
  const int64_t group_stride = channels * sweep.channel_stride;
  Grid windows{
      builder.SlotsOf(x),
      x.shape(),
      {},
      Offsets(Joined({channels}, kernel), Joined({sweep.channel_stride}, sweep.tap_strides))};
  const int64_t taps = std::ssize(windows.columns);

  if (!weights.IsConstant() || (groups > 1 && outputs < kNarrowestGroupProduct)) {
    const Shape each = Joined({batch, groups, outputs}, sweep.positions);
    windows.rows = IndexList::Offsets(
        each, Joined({sweep.batch_stride, group_stride, 0}, sweep.position_strides));
    Grid factors{
        builder.SlotsOf(weights), weights.shape(),
        IndexList::Offsets(each, Joined({0, outputs * taps, taps}, Shape(kernel.size(), 0))),
        Offsets({taps}, {1})};
    const Value result = builder.Emit(
        Reduce{ReduceOp::kSum, std::move(windows), std::move(factors)}, DataType::kFloat32, shape);
    return AsResult(builder, result, x.type());
  }

  const Shape stops = Joined({batch}, sweep.positions);
  windows.rows = IndexList::Offsets(stops, Joined({sweep.batch_stride}, sweep.position_strides));
  const Matrix matrix = Matrix::ByColumns(weights.AsWeights(), taps);
  std::vector<Value> parts;
  for (int64_t group = 0; group < groups; ++group) {
    parts.push_back(MultiplyByWeights(builder, windows, matrix.Columns(group * outputs, outputs)));
    for (int32_t& column : windows.columns) column += static_cast<int32_t>(group_stride);
  }
  const Value result = Reshape(Concat(builder, parts, 1), Joined(stops, {groups * outputs}));
  return AsResult(builder, ChannelsFirst(builder, result), x.type());
}

Value Pool(Builder& builder, ReduceOp op, const Value& x, const Shape& kernel,
           const Window& window) {
  const Sweep sweep = SweepOver(x, kernel, window);
  const Shape shape = Joined({x.shape()[0], x.shape()[1]}, sweep.positions);
  if (builder.Reserve(shape) == 0) return AsResult(builder, Zeros(builder, shape), x.type());
  Grid windows{builder.SlotsOf(x), x.shape(),
               IndexList::Offsets(shape, Joined({sweep.batch_stride, sweep.channel_stride},
                                                sweep.position_strides)),
               Offsets(kernel, sweep.tap_strides)};
  return AsResult(builder, builder.Emit(Reduce{op, std::move(windows)}, DataType::kFloat32, shape),
                  x.type());
}

}  // namespace runnel
