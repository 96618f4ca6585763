// Padded windows that are read where their data lies.
#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include <cmath>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/kernels/steps.h"
#include "tests/engine/program_harness.h"
#include "tests/engine/program_interpreter.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(Windows);

// [1,C,H,W] with the channels innermost in memory, as a product leaves them.
Value Image(Builder& builder, int channels, int height, int width) {
  return Transpose(builder, NewInput(builder, {1, height, width, channels}), {0, 3, 1, 2});
}

Value PadImage(Builder& builder, const Value& x, int before, int after, float fill) {
  const Value padded = Pad(builder, x, 2, before, after, Value::Scalar(fill));
  return Pad(builder, padded, 3, before, after, Value::Scalar(fill));
}

TEST_P(Windows, FiltersAndPoolsOfAnyGeometry) {
  for (int round = 0; round < 12; ++round) {
    Builder builder = NewBuilder();
    const int channels = round % 2 == 0 ? 16 : Between(1, 20);
    const int side = Between(2, 4);
    const Window window = {{Between(1, 2), Between(1, 2)}, {1, Between(1, 2)}};
    const Value x = Image(builder, channels, Between(side, 5), Between(60, 75));
    const int before = Between(0, side);
    const int after = Between(0, side - 1);
    const Value zeros = PadImage(builder, x, before, after, 0);
    const Value lowest = PadImage(builder, x, std::min(before, side - 1), after, -INFINITY);
    const Value ones = PadImage(builder, x, before, after, 1);
    ExpectRight(Returning(
        builder, {Convolve(builder, zeros, Weights({channels, 1, side, side}), window, channels),
                  Pool(builder, ReduceOp::kSum, zeros, {side, side}, window),
                  Pool(builder, ReduceOp::kSum, ones, {side, side}, window),
                  Pool(builder, ReduceOp::kMax, zeros, {side, side}, window),
                  Pool(builder, ReduceOp::kMax, lowest, {side, side}, window)}));
  }
}

TEST_P(Windows, PaddingIsNeitherCopiedNorMultiplied) {
  Builder builder = NewBuilder();
  const Value x = PadImage(builder, Image(builder, 32, 2, 100), 1, 1, 0);
  const Value y = Convolve(builder, x, Weights({32, 1, 3, 3}), {{1, 1}, {1, 1}}, 32);
  const Program program = Returning(builder, {ReduceAxes(builder, ReduceOp::kMax, y, {2, 3})});
  ExpectRight(program);
  EXPECT_THAT(StepsOf(program).front(), testing::StartsWith("dot"));
  EXPECT_THAT(StepsOf(program), testing::Contains(testing::HasSubstr("of 6 terms: add")));
  EXPECT_THAT(StepsOf(program),
              testing::Not(testing::Contains(testing::HasSubstr("of 9 terms: add"))));
}

TEST_P(Windows, AFewStepsOfADepthwiseFilterHaveChannelsInLanes) {
  Builder builder = NewBuilder();
  const Value cache = NewInput(builder, {1, 64, 13});
  const Value steps = Transpose(builder, NewInput(builder, {1, 1, 64}), {0, 2, 1});
  const Value past = Concat(builder, {cache, steps}, 2);
  const Program program =
      Returning(builder, {Convolve(builder, past, Weights({64, 1, 14}), {{1}, {1}}, 64)});
  ExpectRight(program);
  EXPECT_THAT(StepsOf(program), testing::Contains(absl::StrCat("dot ", 64 / VectorLanes(),
                                                               " vectors of 14 terms: add")));
}

TEST_P(Windows, AnyJoinOfTransposedAndPaddedPartsIsCopiedRight) {
  for (int round = 0; round < 150; ++round) {
    Builder builder = NewBuilder();
    const int rows = Between(2, 40);
    std::vector<Value> parts;
    for (int i = Between(1, 3); i > 0; --i) {
      const int length = Between(1, 36);
      const Value part = Between(0, 2) == 0
                             ? NewInput(builder, {rows, length})
                             : Transpose(builder, NewInput(builder, {length, rows}), {1, 0});
      parts.push_back(Pad(builder, part, 1, Between(0, 1), 0, Value::Scalar(Between(0, 1))));
      if (Between(0, 5) == 0) parts.push_back(part);
    }
    const Program program = Returning(builder, {Concat(builder, parts, 1)});
    Floats inputs;
    for (const Port& input : program.inputs) inputs.push_back(Noise(input.slots.size()));
    const std::vector<Real> expected = Interpret(program, inputs)[0];
    ASSERT_EQ(RunAlone(program, inputs)[0], std::vector<float>(expected.begin(), expected.end()));
  }
}

TEST_P(Windows, RowsOfAnyLengthAreTransposedInStrips) {
  for (int length = 3; length < 36; length += 4) {
    Builder builder = NewBuilder();
    const Value cache = NewInput(builder, {32, length % 7 + 1});
    const Value steps = Transpose(builder, NewInput(builder, {length, 32}), {1, 0});
    const Program program = Returning(builder, {steps, Concat(builder, {cache, steps}, 1)});
    ExpectRight(program, 0);
    if (VectorLanes() >= 8 && length > 8) {
      EXPECT_THAT(StepsOf(program).front(), testing::EndsWith(" 0 scalars"));
    }
  }
}

}  // namespace
}  // namespace runnel
