#include <gmock/gmock.h>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

RUNNEL_ON_EVERY_TARGET(Optimiser);

TEST_P(Optimiser, ALayerWithItsNormalisationAndActivationIsOneStep) {
  Builder builder = NewBuilder();
  Value x = Convolve(builder, NewInput(builder, {1, 3, 4}), Weights({16, 3, 2}), {{1}, {1}}, 1);
  for (const MapOp op : {MapOp::kMul, MapOp::kAdd, MapOp::kLeak})
    x = Apply(builder, op, {x, Weights({16, 1})});
  const Program program = Returning(builder, {Transpose(builder, x, {0, 2, 1})});
  EXPECT_THAT(StepsOf(program), ElementsAre("product 3x6x16 +scale +bias +leak"));
  ExpectRight(program);
}

TEST_P(Optimiser, AnUnrolledLstmIsTwoProductsAndOneMap) {
  Builder builder = NewBuilder();
  const auto apply = [&](MapOp op, const std::vector<Value>& operands) {
    return Apply(builder, op, operands);
  };
  const auto dense = [&] {
    return MatMul(builder, NewInput(builder, {1, 32}), Weights({32, 128}));
  };
  const Value sums = apply(MapOp::kAdd, {apply(MapOp::kAdd, {dense(), dense()}), Weights({128})});
  const auto gate = [&](MapOp op, int index) {
    return apply(op, {Slice(builder, sums, 1, 32 * index, 32)});
  };
  const Value c = apply(
      MapOp::kAdd, {apply(MapOp::kMul, {gate(MapOp::kSigmoid, 0), gate(MapOp::kTanh, 1)}),
                    apply(MapOp::kMul, {gate(MapOp::kSigmoid, 2), NewInput(builder, {1, 32})})});
  const Program program = Returning(
      builder, {apply(MapOp::kMul, {gate(MapOp::kSigmoid, 3), apply(MapOp::kTanh, {c})}), c});
  EXPECT_THAT(StepsOf(program),
              ElementsAre("product 1x32x128", "product 1x32x128 +add +bias", StartsWith("map")));
  ExpectRight(program);
}

TEST_P(Optimiser, TapsThatOnlyMeetPaddingAreSkipped) {
  Builder builder = NewBuilder();
  const Value padded = Pad(builder, NewInput(builder, {1, 20, 1}), 2, 1, 1, Value::Scalar(0));
  const Program program =
      Returning(builder, {Convolve(builder, padded, Weights({16, 20, 3}), {{1}, {1}}, 1)});
  EXPECT_THAT(StepsOf(program), ElementsAre("product 1x20x16"));
  ExpectRight(program);
}

TEST_P(Optimiser, WorkThatNoOutputNeedsIsDropped) {
  Builder builder = NewBuilder();
  const Value x = NewInput(builder, {1, 20});
  MatMul(builder, x, Weights({20, 20}));
  EXPECT_THAT(StepsOf(Returning(builder, {x})), ElementsAre());
}

}  // namespace
}  // namespace runnel
