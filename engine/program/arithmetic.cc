#include "engine/program/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "engine/program/fold.h"
#include "engine/program/fold_weights.h"
#include "engine/program/movement.h"

namespace runnel {
namespace {

// A long reduction is first gathered into this many interleaved ones, so that one stream can fill
// vectors with them. The count is the same on every CPU and in both layouts.
int64_t PartialSums(int64_t length) { return length > 1024 ? 64 : length > 48 ? 16 : 1; }
// Up to this length, a reduction is written out, and fuses with the work around it.
constexpr int64_t kLongestUnrolledReduction = 3;

Value Float(double value) { return Value::Scalar(value); }

Value EmitMap(Builder& builder, MapOp op, const std::vector<Value>& operands) {
  Shape shape;
  for (const Value& operand : operands) shape = BroadcastShapes(shape, operand.shape());
  const int arity = Arity(op);
  Map map{.code = {{op, {0, std::min(1, arity - 1), arity - 1}}}, .results = {arity}};
  for (const Value& operand : operands) {
    const Value held(operand.type(), operand.shape(), builder.SlotsOf(operand));
    map.operands.push_back(Expand(builder, held, shape).slots());
  }
  return builder.Emit(std::move(map), DataType::kFloat32, shape);
}

// Of any size, so that a constant as long as the chunk lowers alike for one step and for many.
std::optional<float> UniformConstant(const Value& x) {
  if (!x.IsConstant() || x.size() == 0) return std::nullopt;
  const SharedFloats values = x.AsFloats();
  if (std::ranges::adjacent_find(*values, std::not_equal_to()) != values->end()) {
    return std::nullopt;
  }
  return values->front();
}

// A cheaper form of `x op constant`, if there is one.
std::optional<Value> Simplify(Builder& builder, MapOp op, const Value& x, float constant) {
  if ((op == MapOp::kAdd || op == MapOp::kSub) && constant == 0) return x;
  if ((op == MapOp::kMul || op == MapOp::kDiv || op == MapOp::kPow) && constant == 1) return x;
  if (op != MapOp::kPow || !std::isfinite(constant)) return std::nullopt;
  if (constant == 0.5F) return EmitMap(builder, MapOp::kSqrt, {x});
  if (constant == 2 || constant == 3 || constant == 4) {
    return EmitMap(builder, MapOp::kMul, {*Simplify(builder, op, x, constant - 1), x});
  }
  if (constant < 0) {
    const std::optional<Value> power = Simplify(builder, op, x, -constant);
    return power ? std::optional(EmitMap(builder, MapOp::kDiv, {Float(1), *power})) : power;
  }
  if (constant == std::trunc(constant) || !IsFloat(x.type())) return std::nullopt;
  const Value log = EmitMap(builder, MapOp::kLog, {x});
  return EmitMap(builder, MapOp::kExp, {EmitMap(builder, MapOp::kMul, {log, Float(constant)})});
}

Value ApplyToData(Builder& builder, MapOp op, const std::vector<Value>& operands) {
  if (const std::optional<float> constant = UniformConstant(operands.back());
      constant && operands.size() == 2) {
    if (const std::optional<Value> simple = Simplify(builder, op, operands[0], *constant)) {
      return Expand(builder, *simple, BroadcastShapes(operands[0].shape(), operands[1].shape()));
    }
  }
  return EmitMap(builder, op, operands);
}

void RefuseFloat64(DataType type) {
  if (type == DataType::kFloat64) {
    Refuse("float64 arithmetic is not supported; export the model in float32");
  }
}

// Whether `op` can take integers out of their type's range.
bool CanOverflow(MapOp op) {
  return op == MapOp::kAdd || op == MapOp::kSub || op == MapOp::kMul || op == MapOp::kPow ||
         op == MapOp::kLeak || Arity(op) == 1;
}

bool IsComparison(MapOp op) {
  return op == MapOp::kEqual || op == MapOp::kLess || op == MapOp::kLessOrEqual;
}

Value ApplyToIntegers(Builder& builder, MapOp op, const std::vector<Value>& operands,
                      DataType type) {
  const bool exact = std::ranges::all_of(operands, &Value::IsExactInFloat);
  if (!exact && op != MapOp::kMin && op != MapOp::kMax && op != MapOp::kWhere) {
    Refuse("arithmetic on data with an integer past ", kMaxExactInteger, " is not supported");
  }
  if (op == MapOp::kDiv || op == MapOp::kFmod) {
    Require(builder, operands[1], "integer division by zero");
  }
  Value result = ApplyToData(builder, op, operands);
  if (op == MapOp::kDiv || op == MapOp::kPow || Arity(op) == 1) {
    result = EmitMap(builder, MapOp::kTrunc, {result});
  }
  return CanOverflow(op) || !exact ? AsResult(builder, result, type) : Retype(result, type);
}

// Reduces each row of x [rows,length], with length > 0, giving [rows].
Value ReduceRows(Builder& builder, ReduceOp op, const Value& x) {
  const int64_t rows = x.shape()[0];
  const int64_t length = x.shape()[1];
  if (length <= kLongestUnrolledReduction) {
    Value result = Slice(builder, x, 1, 0, 1);
    for (int64_t i = 1; i < length; ++i) {
      result = EmitMap(builder, Combiner(op), {result, Slice(builder, x, 1, i, 1)});
    }
    return Reshape(result, {rows});
  }
  const int64_t sums = PartialSums(length);
  const int64_t terms = length / sums;
  const Value body = Slice(builder, x, 1, 0, terms * sums);
  Grid grid{body.slots(),
            {rows, terms, sums},
            Offsets({rows, sums}, {terms * sums, 1}),
            Offsets({terms}, {sums})};
  const Value partial = builder.Emit(Reduce{op, std::move(grid)}, x.type(), {rows, sums});
  const Value rest = Slice(builder, x, 1, terms * sums, length - terms * sums);
  return ReduceRows(builder, op, Concat(builder, {partial, rest}, 1));
}

}  // namespace

Value AsResult(Builder& builder, const Value& result, DataType type) {
  if (result.IsConstant()) return IsFloat(type) ? Retype(result, type) : FoldCast(result, type);
  RefuseFloat64(type);
  if (IsFloat(type)) return Retype(result, type);
  if (type == DataType::kBool) {
    return Retype(EmitMap(builder, MapOp::kWhere, {result, Float(1), Float(0)}), type);
  }
  const auto [low, high] = RangeOf(type);
  const bool wraps = ByteSize(type) < sizeof(int32_t);
  Value ok = EmitMap(builder, MapOp::kLessOrEqual,
                     {EmitMap(builder, MapOp::kAbs, {result}), Float(kMaxExactInteger)});
  if (low == 0 && !wraps) {
    ok = EmitMap(builder, MapOp::kMul,
                 {ok, EmitMap(builder, MapOp::kLessOrEqual, {Float(0), result})});
  }
  Require(builder, ok,
          absl::StrCat("an integer result does not fit its type, or is past ", kMaxExactInteger));
  if (!wraps) return Retype(result, type);
  const Value period = Float(static_cast<double>(high - low + 1));
  const Value from_low = EmitMap(builder, MapOp::kSub, {result, Float(static_cast<double>(low))});
  const Value turns =
      EmitMap(builder, MapOp::kFloor, {EmitMap(builder, MapOp::kDiv, {from_low, period})});
  const Value excess = EmitMap(builder, MapOp::kMul, {turns, period});
  return Retype(EmitMap(builder, MapOp::kSub, {result, excess}), type);
}

Value Apply(Builder& builder, MapOp op, const std::vector<Value>& operands) {
  if (std::ssize(operands) != Arity(op)) Refuse("wrong number of operands");
  Shape shape;
  for (const Value& operand : operands) shape = BroadcastShapes(shape, operand.shape());
  const DataType operand_type = operands[op == MapOp::kWhere ? 1 : 0].type();
  const DataType type = IsComparison(op) ? DataType::kBool : operand_type;
  if (ElementCount(shape) == 0) return FoldCast(Value::Floats(shape, {}), type);
  if (std::ranges::all_of(operands, &Value::IsConstant)) {
    if (std::optional<Value> lazy = MapWeights(builder, op, operands, type, shape)) return *lazy;
    builder.Reserve(shape);
    std::vector<Value> expanded;
    expanded.reserve(operands.size());
    for (const Value& operand : operands) {
      expanded.push_back(Expand(builder, operand.Plain(), shape));
    }
    return FoldMap(op, expanded, type);
  }
  if (const std::optional<float> known = UniformConstant(operands[0]);
      known && op == MapOp::kWhere) {
    return Expand(builder, operands[*known != 0 ? 1 : 2], shape);
  }
  RefuseFloat64(operand_type);
  if (IsFloat(type) || IsComparison(op)) return Retype(ApplyToData(builder, op, operands), type);
  return ApplyToIntegers(builder, op, operands, type);
}

Value Cast(Builder& builder, const Value& x, DataType type) {
  if (x.type() == type) return x;
  if (x.IsConstant()) {
    if (std::optional<Value> lazy = CastWeights(builder, x, type)) return *lazy;
    builder.Reserve(x.shape());
    return FoldCast(x.Plain(), type);
  }
  if (type == DataType::kFloat16 || type == DataType::kBFloat16) {
    const MapOp round = type == DataType::kFloat16 ? MapOp::kToFloat16 : MapOp::kToBFloat16;
    return Retype(EmitMap(builder, round, {x}), type);
  }
  if (IsFloat(type)) return Retype(x, type);
  if (type == DataType::kBool) return AsResult(builder, x, type);
  if (IsFloat(x.type())) return AsResult(builder, EmitMap(builder, MapOp::kTrunc, {x}), type);
  const IntegerRange from = RangeOf(x.type());
  const IntegerRange to = RangeOf(type);
  const bool fits = std::max(from.low, -kMaxExactInteger) >= to.low &&
                    std::min(from.high, kMaxExactInteger) <= to.high;
  return fits ? Retype(x, type) : AsResult(builder, x, type);
}

Value ReduceAxes(Builder& builder, ReduceOp op, const Value& x, const std::vector<int64_t>& axes) {
  Shape shape = x.shape();
  std::vector<int64_t> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      order.push_back(axis);
    } else {
      shape[axis] = 1;
    }
  }
  std::vector<int64_t> reduced = axes;
  std::ranges::sort(reduced);
  order.insert(order.end(), reduced.begin(), reduced.end());
  const Value grouped = Transpose(builder, x, order);
  if (x.size() == 0) {
    const bool is_bool = x.type() == DataType::kBool;
    const float identity = is_bool ? std::clamp(Identity(op), 0.0F, 1.0F) : Identity(op);
    return Expand(builder, FoldCast(Float(identity), x.type()), shape);
  }
  const int64_t count = ElementCount(shape);
  const Value rows = Reshape(grouped, {count, x.size() / count});
  if (x.IsConstant()) return Reshape(FoldRows(op, rows.Plain()), shape);
  const Value result = Reshape(ReduceRows(builder, op, rows), shape);
  const bool selects = op == ReduceOp::kMax || op == ReduceOp::kMin;
  return selects && !IsFloat(x.type()) ? Retype(result, x.type())
                                       : AsResult(builder, result, x.type());
}

void Require(Builder& builder, const Value& ok, std::string_view message) {
  if (ok.size() == 0) return;
  const Value flags = Reshape(Cast(builder, ok, DataType::kBool), {ok.size()});
  Value all = Reshape(ReduceAxes(builder, ReduceOp::kMin, flags, {0}), {});
  if (UniformConstant(all) == 1) return;
  for (const Value& live : builder.conditions()) {
    all = Apply(builder, MapOp::kWhere, {Reshape(live, {}), all, Value::Scalar(1, all.type())});
  }
  if (UniformConstant(all) == 0) Refuse(std::string(message));
  if (!all.IsConstant()) builder.AddCheck(all.slots()[0], message);
}

Value TakeRows(Builder& builder, const Value& table, const Value& index) {
  if (table.rank() == 0) Refuse("a scalar cannot be indexed");
  const int64_t rows = table.shape()[0];
  Shape shape = index.shape();
  shape.insert(shape.end(), table.shape().begin() + 1, table.shape().end());
  if (index.IsConstant()) {
    std::vector<int64_t> positions = index.ints();
    for (int64_t& position : positions) position += position < 0 ? rows : 0;
    return Reshape(Take(builder, table, 0, positions), shape);
  }
  if (builder.Reserve(shape) == 0) return FoldCast(Value::Floats(shape, {}), table.type());
  if (rows == 0 || rows > kMaxExactInteger || !table.IsExactInFloat()) {
    Refuse("a table indexed by data needs 1 to ", kMaxExactInteger,
           " rows, and no integer past that number");
  }
  const Value count = Float(static_cast<double>(rows));
  const Value negative = EmitMap(builder, MapOp::kLess, {index, Float(0)});
  const Value row = EmitMap(builder, MapOp::kWhere,
                            {negative, EmitMap(builder, MapOp::kAdd, {index, count}), index});
  const Value inside = EmitMap(builder, MapOp::kMul,
                               {EmitMap(builder, MapOp::kLessOrEqual, {Float(0), row}),
                                EmitMap(builder, MapOp::kLess, {row, count})});
  Require(builder, Retype(inside, DataType::kBool),
          absl::StrCat("an index is outside the range ", -rows, " to ", rows - 1));
  const int64_t width = table.size() / rows;
  const Factors held = table.weights() != nullptr
                           ? Factors(Matrix::ByRows(table.AsWeights(), width))
                           : builder.SlotsOf(table);
  return builder.Emit(Lookup{held, width, row.slots()}, table.type(), shape);
}

}  // namespace runnel
