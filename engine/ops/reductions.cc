// Reductions, searches and running sums along axes.
#include <algorithm>
#include <limits>

#include "engine/algebra/by_data.h"
#include "engine/ops/families.h"

namespace runnel {
namespace {

using Reducer = Expr(const Expr& x, const Axes& axes);

Expr DropAxes(const Op& op, Expr x, Axes axes) {
  if (op.Flag("keepdims", true)) return x;
  std::sort(axes.rbegin(), axes.rend());
  for (const int64_t axis : axes) x = x.Squeeze(axis);
  return x;
}

Expr ReduceWith(const Op& op, Reducer* reduce) {
  const Expr x = op.Input(0);
  Axes axes = CheckAxes(op.IntsFrom("axes", 1).value_or(Axes{}), x.rank());
  if (axes.empty() && !op.Flag("noop_with_empty_axes")) axes = Iota(0, x.rank());
  return DropAxes(op, reduce(x, axes), axes);
}

Expr LogSumExp(const Expr& x, const Axes& axes) {
  const double largest =
      IsExact(x.type()) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Expr values = IsFloat(x.type()) ? x : x.ToReal();
  const Expr peak = Clamp(values.Reduce(ReduceOp::kMax, axes), -largest, largest);
  const Expr result = Log(Exp(values - peak).Sum(axes)) + peak;
  return result.Cast(x.type());
}

Expr Search(const Op& op, ReduceOp how) {
  const Expr x = op.Input(0);
  const int axis = x.Axis(op.Int("axis", 0));
  return DropAxes(op, x.ArgReduce(how, axis, op.Flag("select_last_index")), {axis});
}

// One step for each position, so that the result is the same however the axis is cut into chunks.
Expr Accumulate(const Op& op, MapOp how, double identity) {
  Expr x = op.Input(0);
  if (x.size() == 0) return x;
  const int axis = x.Axis(op.KnownInt(1));
  const int64_t length = x.dim(axis);
  const bool reverse = op.Flag("reverse");
  const bool exclusive = op.Flag("exclusive");
  Shape shape = x.shape();
  shape[axis] = 1;
  // A sum of constants is a site too: it may count the steps.
  Expr total = op.Wrap(op.builder().Resume({.name = "total",
                                            .kind = Site::Kind::kSum,
                                            .extent = length,
                                            .reverse = reverse,
                                            .initial = x.Like(identity).Expand(shape)}));
  ReserveExprs(op.builder(), length);
  std::vector<Expr> totals(length, total);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t position = reverse ? length - 1 - step : step;
    const Expr next = Apply(how, x.Slice(axis, position, 1), total);
    totals[position] = exclusive ? total : next;
    total = next;
  }
  op.builder().Suspend(total).first = x.Slice(axis, reverse ? length - 1 : 0, 1);
  return Concat(totals, axis);
}

}  // namespace

Outputs LowerReduceSum(const Op& op) {
  return ReduceWith(op, [](const Expr& x, const Axes& axes) { return x.Sum(axes); });
}

Outputs LowerReduceMean(const Op& op) {
  return ReduceWith(op, [](const Expr& x, const Axes& axes) { return x.Mean(axes); });
}

Outputs LowerReduceProd(const Op& op) {
  return ReduceWith(
      op, [](const Expr& x, const Axes& axes) { return x.Reduce(ReduceOp::kProduct, axes); });
}

Outputs LowerReduceMax(const Op& op) {
  return ReduceWith(op,
                    [](const Expr& x, const Axes& axes) { return x.Reduce(ReduceOp::kMax, axes); });
}

Outputs LowerReduceMin(const Op& op) {
  return ReduceWith(op,
                    [](const Expr& x, const Axes& axes) { return x.Reduce(ReduceOp::kMin, axes); });
}

Outputs LowerReduceL1(const Op& op) {
  return ReduceWith(op, [](const Expr& x, const Axes& axes) { return Abs(x).Sum(axes); });
}

Outputs LowerReduceL2(const Op& op) {
  return ReduceWith(op, [](const Expr& x, const Axes& axes) { return Sqrt((x * x).Sum(axes)); });
}

Outputs LowerReduceSumSquare(const Op& op) {
  return ReduceWith(op, [](const Expr& x, const Axes& axes) { return (x * x).Sum(axes); });
}

Outputs LowerReduceLogSum(const Op& op) {
  return ReduceWith(op, [](const Expr& x, const Axes& axes) { return Log(x.Sum(axes)); });
}

Outputs LowerReduceLogSumExp(const Op& op) { return ReduceWith(op, LogSumExp); }
Outputs LowerArgMax(const Op& op) { return Search(op, ReduceOp::kMax); }
Outputs LowerArgMin(const Op& op) { return Search(op, ReduceOp::kMin); }
Outputs LowerCumSum(const Op& op) { return Accumulate(op, MapOp::kAdd, 0); }
Outputs LowerCumProd(const Op& op) { return Accumulate(op, MapOp::kMul, 1); }

Outputs LowerTopK(const Op& op) {
  const Expr x = op.Input(0);
  const int axis = x.Axis(op.Int("axis", -1));
  const int64_t size = x.dim(axis);
  const int64_t k = CheckRange("k", op.Has(1) ? op.KnownInt(1) : op.Int("k"), 0, size);
  const int last = x.rank() - 1;
  const Expr rows = x.MoveAxis(axis, last);
  const Best best = FindBest(op.builder(), rows.Reshape({rows.Count(0, last), size}), k,
                             op.Flag("largest", true));
  Shape shape = rows.shape();
  shape.back() = k;
  return {op.Wrap(best.values).Reshape(shape).MoveAxis(last, axis),
          op.Wrap(best.positions).Reshape(shape).MoveAxis(last, axis)};
}

}  // namespace runnel
