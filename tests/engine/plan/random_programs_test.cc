// Chains of random operations reach the planner's corners: operands in odd orders, padded, joined,
// broadcast, and mixed with constants.
#include <algorithm>
#include <numeric>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

class RandomPrograms : public OnEveryTarget {
 protected:
  // Values have shape [batch,channels,length].
  Value Next(Builder& builder, const Value& x) {
    const int axis = Between(0, 2);
    const int size = static_cast<int>(x.shape()[axis]);
    const int choice = Between(0, 11);
    if (choice == 0 || x.size() > 1500) {
      const int step = Between(1, 2);
      const int start = Between(0, size - 1);
      return Slice(builder, x, axis, start, Between(1, (size - 1 - start) / step + 1), step);
    }
    switch (choice) {
      case 1:
        return Transpose(builder, x, {0, 2, 1});
      case 2:
        return Pad(builder, x, axis, Between(0, 2), Between(0, 1), Value::Scalar(Between(0, 1)));
      case 3:
        return Concat(builder, {Like(builder, x), x}, axis);
      case 4:
        return Apply(builder, Between(0, 1) == 0 ? MapOp::kTanh : MapOp::kAbs, {x});
      case 5:
        return Apply(builder, MapOp::kSub, {x, ReduceAxes(builder, ReduceOp::kMax, x, {axis})});
      case 6:
        return MatMul(builder, x, Weights({x.shape()[2], Between(1, 24)}, 0.3F));
      case 7:
        return Convolution(builder, x);
      default:
        break;
    }
    constexpr std::array kOps = {MapOp::kAdd, MapOp::kAdd, MapOp::kMul,
                                 MapOp::kSub, MapOp::kMax, MapOp::kLeak};
    return Apply(builder, kOps[Between(0, kOps.size() - 1)], {x, Broadcastable(builder, x)});
  }

  Value Convolution(Builder& builder, const Value& x) {
    const int64_t channels = x.shape()[1];
    const int64_t groups = Between(0, 2) == 0 ? channels : std::gcd(channels, Between(1, 2));
    const Value padded = Pad(builder, x, 2, 4, Between(0, 1), Value::Scalar(0));
    const Value weights =
        Weights({groups * Between(1, groups > 2 ? 2 : 18), channels / groups, Between(1, 3)}, 0.3F);
    return Convolve(builder, padded, weights, {{Between(1, 2)}, {Between(1, 2)}}, groups);
  }

  // An earlier value, a new input or a constant.
  Value Like(Builder& builder, const Value& x) {
    const auto earlier = std::ranges::find(values_, x.shape(), &Value::shape);
    if (earlier != values_.end() && Between(0, 1) == 0) return *earlier;
    return Between(0, 1) == 0 ? NewInput(builder, x.shape()) : Weights(x.shape());
  }

  Value Broadcastable(Builder& builder, const Value& x) {
    Shape shape = x.shape();
    for (int64_t& size : shape) size = Between(0, 1) == 0 ? 1 : size;
    return Like(builder, Between(0, 2) == 0 ? x : Weights(shape));
  }

  std::vector<Value> values_;
};
INSTANTIATE_TEST_SUITE_P(, RandomPrograms, testing::ValuesIn(Targets()), TargetSuffix);

TEST_P(RandomPrograms, MatchTheInterpreterInTheSameBitsInEveryLayout) {
  for (int seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    random_.seed(seed);
    Builder builder = NewBuilder();
    values_ = {NewInput(builder, {Between(1, 2), Between(1, 20), Between(1, 20)})};
    for (int i = 0; i < 12; ++i) values_.push_back(Next(builder, values_.back()));
    ExpectRight(Returning(builder, {values_.back(), values_[Between(0, 11)]}));
  }
}

}  // namespace
}  // namespace runnel
