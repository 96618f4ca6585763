// What scikit-learn's converter puts in front of a network. Features lie along the last axis.
#include <cmath>

#include "engine/ops/families.h"

namespace runnel {
namespace {

// `values` are one for each feature of `x`, or one for all.
Expr ForEachFeature(const Expr& x, const Value& values, std::string_view attribute) {
  if (values.size() == 1) return x.With(values).Reshape({});
  CheckShapeIs(absl::StrCat("attribute '", std::string(attribute), "'"), values, {x.dim(-1)});
  return x.With(values);
}

Expr FloatsForEachFeature(const Op& op, const Expr& x, std::string_view attribute) {
  const std::vector<float> values = op.Floats(attribute);
  return ForEachFeature(x, Value::Floats({std::ssize(values)}, values), attribute).Cast(x.type());
}

}  // namespace

Outputs LowerScaler(const Op& op) {
  const bool is_double = op.Input(0).type() == DataType::kFloat64;
  Expr x = is_double ? op.Input(0) : op.Input(0).ToFloat();
  if (!op.Floats("offset").empty()) x = x - FloatsForEachFeature(op, x, "offset");
  if (!op.Floats("scale").empty()) x = x * FloatsForEachFeature(op, x, "scale");
  return x.ToFloat();
}

Outputs LowerImputer(const Op& op) {
  const Expr x = op.Input(0);
  if (IsFloat(x.type())) {
    const float replaced = op.Float("replaced_value_float", 0);
    const Expr imputed = FloatsForEachFeature(op, x, "imputed_value_floats");
    return std::isnan(replaced) ? Where(Equal(x, x), x, imputed)
                                : Where(Equal(x, replaced), imputed, x);
  }
  const std::vector<int64_t> values = op.Ints("imputed_value_int64s");
  const Expr imputed =
      ForEachFeature(x, Value::Ints({std::ssize(values)}, values), "imputed_value_int64s");
  const Expr replaced = x.With(Value::Ints({}, {op.Int("replaced_value_int64", 0)}));
  return Where(Equal(x.Cast(DataType::kInt64), replaced), imputed.Cast(x.type()), x);
}

// A row whose norm is zero stays as it is.
Outputs LowerNormalizer(const Op& op) {
  const Expr x = op.Input(0).ToReal();
  const Axes features = {x.Axis(-1)};
  const std::string_view kind = op.Choice("norm", {"MAX", "L1", "L2"});
  const Expr norm = kind == "MAX"  ? x.Reduce(ReduceOp::kMax, features)
                    : kind == "L1" ? Abs(x).Sum(features)
                                   : Sqrt((x * x).Sum(features));
  return (x / Where(Equal(norm, 0), 1, norm)).ToFloat();
}

}  // namespace runnel
