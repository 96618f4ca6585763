#include "engine/structure/winograd.h"

#include <gmock/gmock.h>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "tests/engine/program_harness.h"
#include "tests/support/model_calls.h"
#include "tests/support/onnx_builder.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(Winograd);

bool UsesWinograd(const Program& program) {
  return testing::Value(StepsOf(program), testing::Contains(testing::EndsWith("Winograd")));
}

Program Convolving(const Shape& shape, const Value& weights, const Window& window,
                   bool channels_last = false) {
  Builder builder = NewBuilder();
  const Value x =
      channels_last
          ? Transpose(builder, NewInput(builder, {shape[0], shape[2], shape[3], shape[1]}),
                      {0, 3, 1, 2})
          : Pad(builder, NewInput(builder, shape), 2, 1, 1, Value::Scalar(0));
  const Value y = Convolve(builder, x, weights, window, 1);
  Program program = Returning(builder, {Apply(builder, MapOp::kMax, {y, Value::Scalar(-1)})});
  ChooseWinograd(program, /*has_fixed_shapes=*/true);
  return program;
}

TEST_P(Winograd, SquareTilesCoverOddAndEvenImages) {
  for (int round = 0; round < 4; ++round) {
    const int channels = Between(16, 19);
    const Program program =
        Convolving({1 + round % 2, channels, 10 + round, 11 + round / 2},
                   Weights({Between(16, 21), channels, 3, 3}, 0.3F), {{1, 1}, {1, 1}}, round < 2);
    EXPECT_TRUE(UsesWinograd(program));
    ExpectRight(program);
  }
}

TEST_P(Winograd, DilatedWindowsPairOutputsAsFarApartAsTheirTaps) {
  for (const auto& [down, across, height, width] :
       {std::array{2, 1, 17, 9}, {1, 3, 8, 26}, {2, 2, 19, 18}}) {
    const Program program = Convolving({1, 16, height, width}, Weights({16, 16, 3, 3}, 0.3F),
                                       {{1, 1}, {down, across}}, across > 1);
    EXPECT_TRUE(UsesWinograd(program));
    ExpectRight(program);
  }
}

TEST_P(Winograd, OtherWindowsThreeHighGoInColumns) {
  for (const auto& [channels, taps, stride] : {std::array{23, 3, 2}, {65, 1, 1}}) {
    const Program program =
        Convolving({1, channels, 11, 8 * stride + taps}, Weights({64, channels, 3, taps}, 0.3F),
                   {{1, stride}, {1, 1}}, taps == 1);
    EXPECT_TRUE(UsesWinograd(program));
    ExpectRight(program);
  }
}

TEST_P(Winograd, IsNotForOtherWindowsOrWholeNumbers) {
  const Shape shape = {1, 16, 24, 24};
  const Shape kernel = {16, 16, 3, 3};
  EXPECT_FALSE(UsesWinograd(Convolving(shape, Weights(kernel), {{2, 1}, {1, 1}})));
  EXPECT_FALSE(UsesWinograd(Convolving(shape, Weights({16, 16, 5, 3}), {{1, 1}, {1, 1}})));
  const Value whole = Value::Floats(kernel, std::vector<float>(ElementCount(kernel), 3));
  EXPECT_FALSE(UsesWinograd(Convolving(shape, whole, {{1, 1}, {1, 1}})));
}

TEST(WinogradTest, ServesWholeWindowsButNoStreamThatMayBeCut) {
  OnnxBuilder onnx;
  const std::string x = onnx.Input("x", {1, 16, kAnySize, 12});
  onnx.Output("y", onnx.Node("Conv", {x, onnx.Weights({16, 16, 3, 3})},
                             {{"pads", std::vector<int64_t>{2, 1, 0, 1}}}));
  const Tensors inputs = {NoiseTensor({1, 16, 32, 12})};
  const auto streamed = LoadOrThrow(onnx);
  const Tensor whole = RunOne(*streamed, inputs)[0];
  EXPECT_EQ(RunInPieces(*streamed, inputs, {15, 17})[0].bytes, whole.bytes);
  const Tensor alone = RunOne(*LoadOrThrow(onnx, kAsIs), inputs)[0];
  EXPECT_NE(alone.bytes, whole.bytes);
  EXPECT_LT(RelativeError(alone, whole), 1e-6);
}

TEST(WinogradTest, IsNotChosenByTheLengthOfAChunkThatHasNoHistory) {
  OnnxBuilder onnx;
  onnx.Output("y", onnx.Node("Conv", {onnx.Input("x", {1, 64, 12, kAnySize}),
                                      onnx.Weights({64, 64, 3, 1})}));
  const Tensors inputs = {NoiseTensor({1, 64, 12, 17})};
  const auto model = LoadOrThrow(onnx);
  const Tensor whole = RunOne(*model, inputs)[0];
  const Tensor first = RunOne(*model, {SliceTensor(inputs[0], 3, 0, 1)})[0];
  EXPECT_EQ(first.bytes, SliceTensor(whole, 3, 0, 1).bytes);
}

}  // namespace
}  // namespace runnel
