#include "engine/algebra/products.h"

#include <gmock/gmock.h>

#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(MatrixProducts);

TEST_P(MatrixProducts, ConstantOperandsArePackedOnEitherSideAndWithAnyBatch) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{5, 7}, {7, 4}}, {{3, 5, 7}, {7, 4}}, {{5, 7}, {3, 7, 4}}, {{2, 1, 5, 7}, {3, 7, 4}}};
  for (const auto& [a_shape, b_shape] : cases) {
    const Value a = Weights(a_shape);
    const Value b = Weights(b_shape);
    Builder folding = NewBuilder();
    const Value expected = MatMul(folding, a, b);
    for (const bool left : {false, true}) {
      Builder builder = NewBuilder();
      const Value data = NewInput(builder, left ? b_shape : a_shape);
      const Program program =
          Returning(builder, {left ? MatMul(builder, a, data) : MatMul(builder, data, b)});
      EXPECT_THAT(StepsOf(program), testing::Not(testing::Contains(testing::StartsWith("dot"))));
      EXPECT_THAT(RunAlone(program, {(left ? b : a).floats()})[0],
                  testing::Pointwise(testing::FloatNear(1e-5), expected.floats()));
    }
  }
}

}  // namespace
}  // namespace runnel
