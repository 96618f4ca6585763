// Arithmetic, comparison, logic and conversion.
#include <limits>

#include "engine/algebra/movement.h"
#include "engine/graph/limits.h"
#include "engine/ops/families.h"

namespace runnel {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr Combine(MapOp how, const std::vector<Expr>& inputs) {
  Expr result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    // Min and Max pass on a NaN in their first operand, so data goes first.
    result = result.IsConstant() ? Apply(how, inputs[i], result) : Apply(how, result, inputs[i]);
  }
  return result;
}

std::optional<Expr> Bound(const Op& op, const Expr& x, std::string_view name, int index) {
  if (const auto* bound = op.Find<float>(name)) return x.Like(*bound);
  return op.OptionalInput(index);
}

}  // namespace

Outputs LowerSum(const Op& op) { return Combine(MapOp::kAdd, op.Inputs()); }
Outputs LowerMean(const Op& op) { return Combine(MapOp::kAdd, op.Inputs()) / op.input_count(); }
Outputs LowerMin(const Op& op) { return Combine(MapOp::kMin, op.Inputs()); }
Outputs LowerMax(const Op& op) { return Combine(MapOp::kMax, op.Inputs()); }

Outputs LowerMul(const Op& op) {
  const Expr a = op.Input(0);
  const Expr b = op.Input(1);
  // This is how tf2onnx makes zeros_like(x), and a state that starts so must be seen to be
  // constant.
  if (!IsFloat(a.type()) && (IsAll(a, 0) || IsAll(b, 0))) {
    return a.ZerosOf(BroadcastShapes(a.shape(), b.shape()));
  }
  return a * b;
}

Outputs LowerReciprocal(const Op& op) { return 1 / op.Input(0); }

Outputs LowerSign(const Op& op) {
  const Expr x = op.Input(0);
  const Expr negative = Less(x, 0);
  return Where(Less(0, x), 1, Where(negative, -1, x));
}

Outputs LowerMod(const Op& op) {
  const Expr divisor = op.Input(1);
  const Expr remainder = Apply(MapOp::kFmod, op.Input(0), divisor);
  if (op.Flag("fmod")) return remainder;
  const Expr opposed = Where(Less(divisor, 0), Less(0, remainder), Less(remainder, 0));
  return remainder + Where(opposed, divisor, 0);
}

Outputs LowerClip(const Op& op) {
  Expr x = op.Input(0);
  if (const auto low = Bound(op, x, "min", 1)) x = Max(x, *low);
  if (const auto high = Bound(op, x, "max", 2)) x = Min(x, *high);
  return x;
}

Outputs LowerGreater(const Op& op) { return Less(op.Input(1), op.Input(0)); }
Outputs LowerGreaterOrEqual(const Op& op) { return LessOrEqual(op.Input(1), op.Input(0)); }
Outputs LowerNot(const Op& op) { return Not(op.Input(0)); }
Outputs LowerAnd(const Op& op) { return And(op.Input(0), op.Input(1)); }
Outputs LowerOr(const Op& op) { return Or(op.Input(0), op.Input(1)); }
Outputs LowerXor(const Op& op) { return Not(Equal(op.Input(0), op.Input(1))); }
Outputs LowerWhere(const Op& op) { return Where(op.Input(0), op.Input(1), op.Input(2)); }
Outputs LowerIsNaN(const Op& op) { return Not(Equal(op.Input(0), op.Input(0))); }

Outputs LowerIsInf(const Op& op) {
  const Expr x = op.Input(0).ToReal();
  Expr found = op.Wrap(Value::Scalar(0, DataType::kBool)).Expand(x.shape());
  if (op.Flag("detect_positive", true)) found = Equal(x, kInfinity);
  if (op.Flag("detect_negative", true)) found = Or(found, Equal(x, -kInfinity));
  return found;
}

Outputs LowerCast(const Op& op) { return op.Input(0).Cast(TypeFromCode(op.Int("to"))); }
Outputs LowerCastLike(const Op& op) { return op.Input(0).Cast(op.Input(1).type()); }

}  // namespace runnel
