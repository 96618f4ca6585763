#include "engine/ops/quantization.h"

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/ops/convolution.h"
#include "engine/ops/families.h"
#include "engine/ops/walk.h"
#include "engine/values/fold.h"

namespace runnel {
namespace {

// Gives an integer type to whole numbers that are known to fit it, without a run-time check.
Expr AsInteger(const Expr& whole, DataType type) {
  return whole.IsConstant() ? whole.Cast(type) : whole.With(Retype(whole, type));
}

// A sum too large to be exact is harmless if it only goes on as a float.
bool GoesOnAsFloat(const Op& op) {
  return op.walk().UseOf(op.node().outputs[0]) == Walk::Use::kCastToFloat;
}

// Adds up `sum(first, count)` over `depth` products of bytes, in pieces that float32 sums exactly.
template <class Sum>
Expr SumInPieces(int64_t depth, Sum sum) {
  constexpr int64_t kMostProducts = kMaxExactInteger / (255 * 255);
  const auto piece = [&](int64_t first) {
    const Expr sums = sum(first, std::min(kMostProducts, depth - first));
    return sums.With(AsResult(sums.builder(), sums, DataType::kInt32));
  };
  Expr total = piece(0);
  for (int64_t first = kMostProducts; first < depth; first += kMostProducts)
    total = total + piece(first);
  return total;
}

// A scale or zero point of QuantizeLinear or DequantizeLinear: one in all, one for each position
// along an axis, or one for each block of positions.
Expr Parameter(const Op& op, const Expr& x, const Expr& parameter) {
  const int64_t block = CheckRange("block_size", op.Int("block_size", 0), 0);
  if (block == 0 || parameter.size() == 1) return SpreadOver(x, parameter, op.Int("axis", 1));
  const int axis = x.Axis(op.Int("axis", 1));
  return parameter.Take(axis, (x.Positions(axis) / block).ints());
}

}  // namespace

Expr SpreadOver(const Expr& x, const Expr& parameter, int64_t axis) {
  if (parameter.size() == 1) return parameter.Reshape({});
  if (parameter.rank() != 1) return parameter;
  CheckShapeIs("a scale or zero point", parameter, {x.dim(axis)});
  return parameter.Along(x.Axis(axis), x.rank());
}

Expr Centered(const Op& op, int index, int zero_point, int64_t axis) {
  const Expr x = op.Input(index);
  const std::optional<Expr> zero = op.OptionalInput(zero_point);
  return zero ? x.ToFloat() - SpreadOver(x, zero->ToFloat(), axis) : x.ToFloat();
}

Expr CenteredProduct(const Op& op, int zero_point, const Expr& b) {
  const DataType type = op.Input(0).type();
  const std::optional<Expr> zero = op.OptionalInput(zero_point);
  const Expr a = Centered(op, 0, zero_point, -2);
  const bool is_bytes = (type == DataType::kUint8 || type == DataType::kInt8) &&
                        (!zero || (zero->type() == type && zero->size() == 1));
  return is_bytes ? op.Wrap(MatMulOfBytes(op.builder(), a, b)) : MatMul(a, b);
}

Expr DequantizeInput(const Op& op, int index, int64_t axis) {
  const Expr x = Centered(op, index, index + 2, axis);
  return x * SpreadOver(x, op.Input(index + 1), axis);
}

Expr RoundToType(const Expr& steps, const Expr& zero_point) {
  const DataType type = zero_point.type();
  if (IsFloat(type) || ByteSize(type) > 2) {
    Refuse("it quantises to ", std::string(TypeName(type)), "; expected 8- or 16-bit integers");
  }
  const auto [low, high] = RangeOf(type);
  const Expr whole = Apply(MapOp::kRound, steps.ToFloat()) + zero_point.ToFloat();
  return AsInteger(Clamp(whole, low, high), type);
}

Expr ZeroPoint(const Op& op, int index) {
  return op.Has(index) ? op.Input(index)
                       : op.Wrap(Value::Scalar(0, op.Type("output_dtype", DataType::kUint8)));
}

Quantized QuantizeByRange(const Expr& x) {
  const Expr all = x.ToFloat();
  const Expr low = Min(all.With(ExtremeOf(x.builder(), ReduceOp::kMin, all)), 0);
  const Expr range = Max(all.With(ExtremeOf(x.builder(), ReduceOp::kMax, all)), 0) - low;
  const Expr scale = Where(Equal(range, 0), 1, range / 255);
  const Expr zero_point = RoundToType(-low / scale, x.With(Value::Scalar(0, DataType::kUint8)));
  return {RoundToType(x / scale, zero_point), scale, zero_point};
}

Outputs LowerQuantizeLinear(const Op& op) {
  const Expr x = op.Input(0);
  const Expr scale = Parameter(op, x, op.Input(1));
  // The division is in the scale's type, unless the node names another.
  const Expr steps = (x.ToFloat() / scale).Cast(op.Type("precision", scale.type()));
  return RoundToType(steps, Parameter(op, x, ZeroPoint(op, 2)));
}

Outputs LowerDequantizeLinear(const Op& op) {
  Expr x = op.Input(0).ToFloat();
  if (op.Has(2)) x = x - Parameter(op, x, op.Input(2).ToFloat());
  const DataType type = op.Input(1).type();
  // Old files for other runtimes have integer scales.
  return (x * Parameter(op, x, op.Input(1)))
      .Cast(op.Type("output_dtype", IsFloat(type) ? type : DataType::kFloat32));
}

Outputs LowerDynamicQuantizeLinear(const Op& op) {
  const auto [values, scale, zero_point] = QuantizeByRange(op.Input(0));
  return {values, scale, zero_point};
}

Outputs LowerMatMulInteger(const Op& op) {
  const Expr b = Centered(op, 1, 3, -1);
  if (GoesOnAsFloat(op)) return AsInteger(CenteredProduct(op, 2, b), DataType::kInt32);
  const Expr a = Centered(op, 0, 2, -2);
  const int depth_axis = b.Axis(b.rank() > 1 ? -2 : 0);
  CheckRange("the rows of B", b.dim(depth_axis), a.dim(-1), a.dim(-1));
  return SumInPieces(a.dim(-1), [&](int64_t first, int64_t count) {
    return count == a.dim(-1)
               ? CenteredProduct(op, 2, b)
               : MatMul(a.Slice(a.Axis(-1), first, count), b.Slice(depth_axis, first, count));
  });
}

Outputs LowerConvInteger(const Op& op) {
  const Expr x = Centered(op, 0, 2, 1);
  const Expr w = Centered(op, 1, 3, 0);
  if (GoesOnAsFloat(op)) return AsInteger(Conv(op, x, w), DataType::kInt32);
  return op.Wrap(AsResult(op.builder(), Conv(op, x, w), DataType::kInt32));
}

Outputs LowerQLinearMatMul(const Op& op) {
  const Expr sums = CenteredProduct(op, 2, Centered(op, 3, 5, -1));
  const auto scale = [&](int index, int axis) {
    return SpreadOver(sums, op.Input(index).ToFloat(), axis);
  };
  return RoundToType(sums * (scale(1, -2) * scale(4, -1) / scale(6, -2)),
                     SpreadOver(sums, op.Input(7), -2));
}

Outputs LowerQLinearConv(const Op& op) {
  const Expr sums = AddChannelBias(op, Conv(op, Centered(op, 0, 2, 1), Centered(op, 3, 5, 0)), 8);
  const auto scale = [&](int index) { return SpreadOver(sums, op.Input(index).ToFloat(), 1); };
  return RoundToType(sums * (scale(1) * scale(4) / scale(6)), op.Input(7).Reshape({}));
}

}  // namespace runnel
