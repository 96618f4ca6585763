#include "engine/algebra/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "engine/algebra/fold_weights.h"
#include "engine/algebra/movement.h"
#include "engine/values/fold.h"

namespace runnel {
namespace {

// A long reduction is first gathered into this many interleaved ones, so that one stream can fill
// vectors with them. The count is the same on every CPU and in both layouts.
int64_t PartialSums(int64_t length) { return length > 1024 ? 64 : length > 48 ? 16 : 1; }
// Up to this length, a reduction is written out, and fuses with the work around it.
constexpr int64_t kLongestUnrolledReduction = 3;

Value Float(double value) { return Value::Scalar(value); }

// Computes in `type`, which is also the result's, unless that is a comparison's.
Value EmitMap(Builder& builder, MapOp op, const std::vector<Value>& operands,
              DataType type = DataType::kFloat32) {
  Shape shape;
  for (const Value& operand : operands) shape = BroadcastShapes(shape, operand.shape());
  const int arity = Arity(op);
  Map map{.code = {{op, {0, std::min(1, arity - 1), arity - 1}}}, .results = {arity}, .type = type};
  for (const Value& operand : operands) {
    const Value held(operand.type(), operand.shape(), builder.SlotsOf(operand));
    map.operands.push_back(Expand(builder, held, shape).slots());
  }
  return builder.Emit(std::move(map), IsComparison(op) ? DataType::kBool : type, shape);
}

// Of any size, so that a constant as long as the chunk lowers alike for one step and for many.
std::optional<float> UniformConstant(const Value& x) {
  if (!x.IsConstant() || x.size() == 0 || !x.IsExactInFloat()) return std::nullopt;
  const SharedFloats values = x.AsFloats();
  if (std::ranges::adjacent_find(*values, std::not_equal_to()) != values->end()) {
    return std::nullopt;
  }
  return values->front();
}

// A cheaper form of `x op constant`, if there is one.
std::optional<Value> Simplify(Builder& builder, MapOp op, const Value& x, float constant) {
  const bool is_float32 = IsFloat(x.type()) && !IsExact(x.type());
  if ((op == MapOp::kAdd || op == MapOp::kSub) && constant == 0) return x;
  if ((op == MapOp::kMul || op == MapOp::kDiv || op == MapOp::kPow) && constant == 1) return x;
  if (op != MapOp::kPow || !is_float32 || !std::isfinite(constant)) return std::nullopt;
  if (constant == 0.5F) return EmitMap(builder, MapOp::kSqrt, {x});
  if (constant == 2 || constant == 3 || constant == 4) {
    return EmitMap(builder, MapOp::kMul, {*Simplify(builder, op, x, constant - 1), x});
  }
  if (constant < 0) {
    const std::optional<Value> power = Simplify(builder, op, x, -constant);
    return power ? std::optional(EmitMap(builder, MapOp::kDiv, {Float(1), *power})) : power;
  }
  if (constant == std::trunc(constant)) return std::nullopt;
  const Value log = EmitMap(builder, MapOp::kLog, {x});
  return EmitMap(builder, MapOp::kExp, {EmitMap(builder, MapOp::kMul, {log, Float(constant)})});
}

Value ApplyToData(Builder& builder, MapOp op, const std::vector<Value>& operands, DataType type) {
  if (const std::optional<float> constant = UniformConstant(operands.back());
      constant && operands.size() == 2) {
    if (const std::optional<Value> simple = Simplify(builder, op, operands[0], *constant)) {
      return Expand(builder, *simple, BroadcastShapes(operands[0].shape(), operands[1].shape()));
    }
  }
  return EmitMap(builder, op, operands, type);
}

// Whether `op` takes whole numbers to fractions, as a root does.
bool LeavesIntegers(MapOp op) {
  return op == MapOp::kSqrt || (op >= MapOp::kExp && op < MapOp::kCast);
}

// Whether the result of `op` is one of its operands.
bool Selects(MapOp op) { return op == MapOp::kMin || op == MapOp::kMax || op == MapOp::kWhere; }

// The type of the map that does `op` to data that would be folded in `type`.
DataType MapType(MapOp op, DataType type) {
  if (IsFloat(type)) return HeldAs(type);
  if (LeavesIntegers(op)) return DataType::kFloat64;
  return Selects(op) || IsComparison(op) ? HeldAs(type) : type;
}

// `x` is a stream's data, of a floating-point type.
Value CastToInteger(Builder& builder, const Value& x, DataType type) {
  const DataType from = HeldAs(x.type());
  const DataType wide = IsExact(type) ? type : DataType::kInt32;
  const int bits = 8 * static_cast<int>(ByteSize(wide));
  const bool is_signed = RangeOf(wide).low < 0;
  const double end = std::ldexp(1.0, is_signed ? bits - 1 : bits);
  const Value whole = EmitMap(builder, MapOp::kTrunc, {x}, from);
  const Value fits =
      EmitMap(builder, MapOp::kMin,
              {EmitMap(builder, MapOp::kLessOrEqual, {Float(is_signed ? -end : 0), whole}, from),
               EmitMap(builder, MapOp::kLess, {whole, Float(end)}, from)});
  Require(builder, Retype(fits, DataType::kBool),
          absl::StrCat("a number does not fit ", std::string(TypeName(type))));
  return EmitMap(builder, MapOp::kCast, {whole}, type);
}

// Whether every value of `from` is one of `to`.
bool IsWithin(DataType from, DataType to) {
  if (IsFloat(to)) return to == DataType::kFloat64 ? ByteSize(from) <= 4 : !IsExact(from);
  return !IsFloat(from) && from != DataType::kUint64 && RangeOf(from).low >= RangeOf(to).low &&
         RangeOf(from).high <= RangeOf(to).high;
}

// Reduces each row of x [rows,length], with length > 0, giving [rows].
Value ReduceRows(Builder& builder, ReduceOp op, const Value& x, DataType type) {
  const int64_t rows = x.shape()[0];
  const int64_t length = x.shape()[1];
  if (length <= kLongestUnrolledReduction) {
    Value result = Slice(builder, x, 1, 0, 1);
    for (int64_t i = 1; i < length; ++i) {
      result = EmitMap(builder, Combiner(op), {result, Slice(builder, x, 1, i, 1)}, type);
    }
    return Reshape(result, {rows});
  }
  const int64_t sums = PartialSums(length);
  const int64_t terms = length / sums;
  const Value body = Slice(builder, x, 1, 0, terms * sums);
  Grid grid{body.slots(),
            {rows, terms, sums},
            IndexList::Offsets({rows, sums}, {terms * sums, 1}),
            Offsets({terms}, {sums})};
  const Value partial =
      builder.Emit(Reduce{.op = op, .a = std::move(grid), .type = type}, type, {rows, sums});
  const Value rest = Slice(builder, x, 1, terms * sums, length - terms * sums);
  return ReduceRows(builder, op, Concat(builder, {partial, rest}, 1), type);
}

}  // namespace

Value AsResult(Builder& builder, const Value& result, DataType type) {
  if (type == DataType::kFloat64) {
    Refuse("float64 data is not supported here; export the model in float32");
  }
  if (IsFloat(type)) return Retype(result, type);
  if (!result.IsConstant()) {
    const Value size = EmitMap(builder, MapOp::kAbs, {result});
    Require(builder, EmitMap(builder, MapOp::kLessOrEqual, {size, Float(kMaxExactInteger)}),
            absl::StrCat("an integer result is past ", kMaxExactInteger));
  }
  return Cast(builder, result.IsConstant() ? result : Retype(result, DataType::kInt32), type);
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
  const DataType computed = MapType(op, ComputedAs(op, operands));
  if (!IsFloat(computed) && (op == MapOp::kDiv || op == MapOp::kFmod)) {
    Require(builder, operands[1], "integer division by zero");
  }
  const Value result = ApplyToData(builder, op, operands, computed);
  return result.type() == DataType::kFloat64 ? Cast(builder, result, type) : Retype(result, type);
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
  if (type == DataType::kBool) {
    const DataType held = HeldAs(x.type());
    const Value flags = IsExact(held) ? EmitMap(builder, MapOp::kEqual, {x, Float(0)}, held) : x;
    const double if_set = IsExact(held) ? 0 : 1;
    return Retype(EmitMap(builder, MapOp::kWhere, {flags, Float(if_set), Float(1 - if_set)}), type);
  }
  // A primitive casts what it reads, so a cast that changes no value needs none of its own.
  if (IsWithin(x.type(), type) || (IsFloat(type) && builder.program().HoldsAsFloats(x.slots()))) {
    return Retype(x, type);
  }
  if (IsFloat(x.type()) && !IsFloat(type)) return CastToInteger(builder, x, type);
  return EmitMap(builder, MapOp::kCast, {x}, type);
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
  const Value result = ReduceRows(builder, op, rows, MapType(Combiner(op), x.type()));
  return Retype(Reshape(result, shape), x.type());
}

Value ExtremeOf(Builder& builder, ReduceOp op, const Value& x) {
  const Value all = Reshape(x, {x.size()});
  if (x.IsConstant() || x.size() <= kLongestUnrolledReduction) {
    return Reshape(ReduceAxes(builder, op, all, {0}), {});
  }
  Grid terms{all.slots(), all.shape(), IndexList::Range(0, 1), Offsets(all.shape(), {1})};
  return builder.Emit(Reduce{.op = op, .a = std::move(terms), .in_any_order = true},
                      DataType::kFloat32, {});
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
  if (rows == 0 || rows > kMaxExactInteger) {
    Refuse("a table indexed by data needs 1 to ", kMaxExactInteger, " rows");
  }
  // Rounding brings no index into range.
  const Value given = Cast(builder, index, DataType::kFloat32);
  const Value count = Float(static_cast<double>(rows));
  const Value negative = EmitMap(builder, MapOp::kLess, {given, Float(0)});
  const Value row = EmitMap(builder, MapOp::kWhere,
                            {negative, EmitMap(builder, MapOp::kAdd, {given, count}), given});
  const Value inside = EmitMap(builder, MapOp::kMul,
                               {EmitMap(builder, MapOp::kLessOrEqual, {Float(0), row}),
                                EmitMap(builder, MapOp::kLess, {row, count})});
  Require(builder, Retype(inside, DataType::kBool),
          absl::StrCat("an index is outside the range ", -rows, " to ", rows - 1));
  const int64_t width = table.size() / rows;
  const Factors held = table.weights() != nullptr
                           ? Factors(Matrix::ByRows(table.AsWeights(), width))
                           : builder.SlotsOf(table);
  return builder.Emit(Lookup{.table = held, .rows = rows, .width = width, .index = row.slots()},
                      table.type(), shape);
}

}  // namespace runnel
