#include "engine/ops/expr.h"

#include <algorithm>
#include <numeric>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/graph/limits.h"

namespace runnel {
namespace {

// The product kernels take only float32, so each term is written out.
Expr ExactMatMul(const Expr& a, const Expr& b, bool transpose_b) {
  // [...,n,k], or [k]
  const Expr columns = transpose_b || b.rank() < 2 ? b : b.MoveAxis(b.Axis(-1), b.Axis(-2));
  if (a.dim(-1) != columns.dim(-1)) {
    Refuse("shapes ", ShapeText(a.shape()), " and ", ShapeText(b.shape()), " cannot be multiplied");
  }
  const Expr terms = a.rank() > 1 && b.rank() > 1
                         ? a.Unsqueeze(a.rank() - 1) * columns.Unsqueeze(b.rank() - 2)
                         : a * columns;
  return terms.Sum({terms.rank() - 1}).Squeeze(terms.rank() - 1);
}

}  // namespace

Expr Expr::Positions(int axis) const {
  const int64_t size = builder_->Reserve({dim(axis)});
  return With(Ints({size}, Iota(0, size))).Along(axis, rank());
}

int Expr::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    Refuse("there is no axis ", axis, " in a tensor of shape ", ShapeText(shape()));
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

int64_t Expr::Count(int first, int last) const {
  return ElementCount(std::span(shape()).subspan(first, last - first));
}

Expr Expr::Reshape(Shape shape) const { return With(runnel::Reshape(*this, std::move(shape))); }

Expr Expr::Unsqueeze(int axis) const {
  if (axis < 0 || axis > rank()) Refuse("cannot add axis ", axis, " to shape ", ShapeText(shape()));
  Shape wider = shape();
  wider.insert(wider.begin() + axis, 1);
  return Reshape(std::move(wider));
}

Expr Expr::Squeeze(int axis) const {
  if (dim(axis) != 1) Refuse("axis ", axis, " of shape ", ShapeText(shape()), " must have size 1");
  Shape narrower = shape();
  narrower.erase(narrower.begin() + axis);
  return Reshape(std::move(narrower));
}

Expr Expr::Along(int axis, int rank) const {
  if (axis >= rank) Refuse("there is no axis ", axis, " in a tensor of rank ", rank);
  Shape spread(rank, 1);
  spread[axis] = size();
  return Reshape(std::move(spread));
}

Expr Expr::Transpose(const Axes& order) const {
  return With(runnel::Transpose(*builder_, *this, order));
}

Expr Expr::MoveAxis(int from, int to) const {
  if (Axis(from) == Axis(to)) return *this;
  Axes order = Iota(0, rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(order);
}

Expr Expr::Slice(int axis, int64_t start, int64_t count, int64_t step) const {
  if (count == dim(axis) && start == 0 && step == 1) return *this;
  return With(runnel::Slice(*builder_, *this, axis, start, count, step));
}

Expr Expr::Take(int axis, const std::vector<int64_t>& positions) const {
  return With(runnel::Take(*builder_, *this, Axis(axis), positions));
}

Expr Expr::Expand(const Shape& shape) const {
  if (shape == this->shape()) return *this;
  CheckShape(shape);
  return With(runnel::Expand(*builder_, *this, shape));
}

Expr Expr::Pad(int axis, int64_t before, int64_t after, const Value& fill) const {
  const int64_t length = dim(axis) + before + after;
  if (length < 0) Refuse("padding cuts more than all of axis ", axis, " of ", ShapeText(shape()));
  const Expr padded = before > 0 || after > 0
                          ? With(runnel::Pad(*builder_, *this, axis, std::max<int64_t>(before, 0),
                                             std::max<int64_t>(after, 0), fill))
                          : *this;
  return padded.Slice(axis, std::max<int64_t>(-before, 0), length);
}

Expr Expr::Cast(DataType type) const {
  return type == this->type() ? *this : With(runnel::Cast(*builder_, *this, type));
}

Expr Expr::ToReal() const {
  return Cast(IsExact(type()) ? DataType::kFloat64 : DataType::kFloat32);
}

Expr Expr::Reduce(ReduceOp op, const Axes& axes) const {
  return axes.empty() ? *this : With(ReduceAxes(*builder_, op, *this, axes));
}

Expr Expr::Mean(const Axes& axes) const {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= dim(axis);
  return count == 1 ? *this : Sum(axes) / count;
}

Expr Expr::ArgReduce(ReduceOp op, int axis, bool last) const {
  if (dim(axis) == 0) Refuse("an empty axis has no largest or smallest element");
  const Expr hit = Equal(*this, Reduce(op, {axis}));
  return Where(hit, Positions(axis), last ? 0 : dim(axis) - 1)
      .Reduce(last ? ReduceOp::kMax : ReduceOp::kMin, {axis});
}

void ReserveExprs(Builder& builder, int64_t count) {
  builder.Reserve({count, sizeof(Expr) / sizeof(float)});
}

std::vector<int64_t> Iota(int64_t first, int64_t last) {
  std::vector<int64_t> values(std::max<int64_t>(last - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

Expr Concat(const std::vector<Expr>& parts, int axis) {
  if (parts.empty()) Refuse("there is nothing to join");
  const Expr& first = parts[0];
  if (parts.size() == 1) return first;
  return first.With(Concat(first.builder(), {parts.begin(), parts.end()}, first.Axis(axis)));
}

Expr Stack(std::vector<Expr> parts, int axis) {
  for (Expr& part : parts) part = part.Unsqueeze(axis);
  return Concat(parts, axis);
}

Expr MatMul(const Expr& a, const Expr& b, bool transpose_b) {
  if (IsExact(a.type())) return ExactMatMul(a, b, transpose_b);
  return a.With(MatMul(a.builder(), a, b, transpose_b));
}

Expr Apply(MapOp op, const Expr& x) { return x.With(Apply(x.builder(), op, {x})); }

Expr Apply(MapOp op, Operand a, Operand b) {
  const Expr first = a.Beside(b);
  return first.With(Apply(first.builder(), op, {first, b.Beside(a)}));
}

Expr Where(const Expr& condition, Operand a, Operand b) {
  const Expr first = a.Beside(b);
  const Expr second = b.Beside(a);
  if (IsAll(condition, 1) || IsAll(condition, 0)) {
    const Shape shape =
        BroadcastShapes(condition.shape(), BroadcastShapes(first.shape(), second.shape()));
    return (IsAll(condition, 1) ? first : second).Expand(shape);
  }
  return first.With(Apply(first.builder(), MapOp::kWhere, {condition, first, second}));
}

Expr And(const Expr& a, const Expr& b) {
  if (a.IsConstant()) return Where(a, b, 0);
  return b.IsConstant() ? Where(b, a, 0) : Min(a, b);
}

bool IsAll(const Value& x, float number) {
  const auto all = [&](const auto& values) {
    return std::all_of(values.begin(), values.end(), [&](auto value) { return value == number; });
  };
  if (!x.IsConstant()) return false;
  if (x.type() == DataType::kFloat64) return all(x.doubles());
  return IsFloat(x.type()) ? all(x.floats()) : all(x.ints());
}

}  // namespace runnel
