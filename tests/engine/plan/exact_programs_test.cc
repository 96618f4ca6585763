// Chains of random operations on integers and float64, which cross between the exact path and the
// float kernels in every way.
#include <gmock/gmock.h>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/by_data.h"
#include "engine/algebra/movement.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

class ExactPrograms : public OnEveryTarget {
 protected:
  DataType AnyType() {
    constexpr std::array kTypes = {DataType::kInt64,   DataType::kInt64,  DataType::kInt32,
                                   DataType::kFloat64, DataType::kUint64, DataType::kUint32,
                                   DataType::kInt16,   DataType::kUint8};
    return kTypes[Between(0, kTypes.size() - 1)];
  }

  // A new input, or a constant that may be small.
  Value Fresh(Builder& builder, DataType type, const Shape& shape) {
    const int choice = Between(0, 2);
    if (choice == 0) return builder.AddInput("x", type, shape);
    std::vector<Datum> data(ElementCount(shape));
    for (Datum& datum : data) {
      datum = choice == 1 ? AnyDatum(type) : CastDatum(Between(0, 99), DataType::kInt64, type);
    }
    return Value::FromData(shape, std::move(data), type);
  }

  // Small enough to keep a float64 finite, and to fit any integer type.
  static Value Tamed(Builder& builder, const Value& x) {
    const Value size = Apply(builder, MapOp::kAbs, {x});
    return Apply(builder, MapOp::kFmod, {size, Value::Scalar(101, x.type())});
  }

  // Values have shape [rows,columns].
  Value Next(Builder& builder, const Value& x) {
    const DataType type = x.type();
    const int axis = Between(0, 1);
    const int size = static_cast<int>(x.shape()[axis]);
    const Value other = Fresh(builder, type, Between(0, 1) == 0 ? x.shape() : Shape());
    switch (x.size() > 400 ? 0 : Between(0, 14)) {
      case 0:
        return Slice(builder, x, axis, size / 3, Between(1, size - size / 3));
      case 1:
        return Transpose(builder, x, {1, 0});
      case 2:
        return Concat(builder, {Fresh(builder, type, x.shape()), x, Tamed(builder, x)}, axis);
      case 3:
        return Cast(builder, IsFloat(type) ? Tamed(builder, x) : x, AnyType());
      case 4:
        return Tamed(builder, x);
      case 5: {
        const auto op = static_cast<ReduceOp>(Between(0, 3));
        const Value terms = IsFloat(type) && op == ReduceOp::kProduct ? Tamed(builder, x) : x;
        return Apply(builder, MapOp::kSub, {x, ReduceAxes(builder, op, terms, {axis})});
      }
      case 6: {
        const Value less = Apply(builder, MapOp::kLess, {x, other});
        return Between(0, 1) == 0 ? Apply(builder, MapOp::kWhere, {less, other, x})
                                  : Cast(builder, less, type);
      }
      case 7: {
        const Value divisor = Apply(builder, MapOp::kMax, {other, Value::Scalar(3, type)});
        return Apply(builder, Between(0, 1) == 0 ? MapOp::kDiv : MapOp::kFmod, {x, divisor});
      }
      case 8:
        return TakeRows(builder, Between(0, 1) == 0 ? x : Fresh(builder, type, x.shape()),
                        AnyIndex(builder, x.shape()[0]));
      case 9: {
        const Best best = FindBest(builder, x, Between(1, x.shape()[1]), Between(0, 1) == 0);
        return Concat(builder, {best.values, Cast(builder, best.positions, type)}, axis);
      }
      case 10: {
        const Value index = Apply(builder, MapOp::kAbs, {AnyIndex(builder, x.shape()[0])});
        constexpr std::array<std::optional<MapOp>, 3> kHow = {{{}, MapOp::kAdd, MapOp::kMax}};
        return PutRows(builder, Between(0, 2) == 0 ? Fresh(builder, type, x.shape()) : x, index,
                       Fresh(builder, type, {index.size(), x.shape()[1]}), kHow[Between(0, 2)]);
      }
      default:
        break;
    }
    constexpr std::array kOps = {MapOp::kAdd, MapOp::kSub, MapOp::kMul, MapOp::kMin, MapOp::kMax};
    return Apply(builder, kOps[Between(0, kOps.size() - 1)], {x, other});
  }

  Value AnyIndex(Builder& builder, int64_t rows) {
    return Apply(
        builder, MapOp::kFmod,
        {builder.AddInput("index", DataType::kInt64, {Between(1, 9)}), Value::Ints({}, {rows})});
  }
};
INSTANTIATE_TEST_SUITE_P(, ExactPrograms, testing::ValuesIn(Targets()), TargetSuffix);

TEST_P(ExactPrograms, MatchTheInterpreterExactlyInEveryLayout) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    random_.seed(seed);
    Builder builder = NewBuilder();
    std::vector<Value> values = {builder.AddInput("x", AnyType(), {Between(1, 9), Between(1, 60)})};
    for (int i = 0; i < 10; ++i) values.push_back(Next(builder, values.back()));
    const Value rounded = Cast(builder, Tamed(builder, values[Between(0, 9)]), DataType::kFloat32);
    ExpectRight(Returning(builder, {values.back(), values[Between(0, 9)], rounded}), 0);
  }
}

TEST_P(ExactPrograms, IntegersThatAreProvablySmallStayInTheFloatKernels) {
  Builder builder = NewBuilder();
  const Value x = NewInput(builder, {100});
  const Value mask = Apply(builder, MapOp::kLess, {x, Value::Scalar(0)});
  const Value count =
      ReduceAxes(builder, ReduceOp::kSum, Cast(builder, mask, DataType::kInt64), {0});
  const Value half = Apply(builder, MapOp::kDiv, {count, Value::Ints({}, {2})});
  const Program program = Returning(builder, {Cast(builder, half, DataType::kFloat32)});
  EXPECT_THAT(StepsOf(program), testing::Each(testing::Not(testing::StartsWith("exact"))));
  ExpectRight(program, 0);
}

}  // namespace
}  // namespace runnel
