#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/support/model_calls.h"

namespace runnel {
namespace {

OnnxBuilder Sampler(int samples) {
  OnnxBuilder onnx;
  const auto logits = onnx.Node("Log", {onnx.Input("weights", {1, 4})});
  onnx.Output("drawn", onnx.Node("Multinomial", {logits}, {{"sample_size", samples}}));
  onnx.Output("best", onnx.Node("ArgMax", {logits}, {{"axis", 1}}));
  return onnx;
}

std::vector<float> Draw(const Model& model, StreamState& state) {
  return FloatsIn(RunOne(model, {MakeTensor({1, 4}, {1, 0, 6, 3})}, state)[0]);
}

TEST(MultinomialTest, FollowsTheDistributionFromChunkToChunk) {
  const auto model = LoadOrThrow(Sampler(1));
  StreamState state = model->NewState(7);
  std::array<double, 4> shares = {};
  constexpr int kChunks = 10000;
  for (int i = 0; i < kChunks; ++i) shares.at(std::lround(Draw(*model, state)[0])) += 1.0 / kChunks;
  EXPECT_NEAR(shares[0], 0.1, 0.02);
  EXPECT_EQ(shares[1], 0);
  EXPECT_NEAR(shares[2], 0.6, 0.02);
}

TEST(MultinomialTest, AStreamsDrawsFollowFromItsStateAlone) {
  const auto model = LoadOrThrow(Sampler(64));
  StreamState stream = model->NewState(1);
  StreamState other = model->NewState(2);
  const std::vector<float> first = Draw(*model, stream);
  StreamState resumed = stream;
  EXPECT_NE(Draw(*model, other), first);
  const std::vector<float> second = Draw(*model, stream);
  EXPECT_NE(second, first);
  EXPECT_EQ(Draw(*model, resumed), second);
}

TEST(MultinomialTest, TheCounterCarriesIntoItsSecondWord) {
  const auto model = LoadOrThrow(Sampler(1));
  StreamState state = {5, 6, kMaxExactInteger, 2};
  Draw(*model, state);
  EXPECT_THAT(state, testing::ElementsAre(5, 6, 0, 3));
}

TEST(MultinomialTest, NeedsNoStateUnlessItsOutputIsWanted) {
  EXPECT_THAT(StateOf(*LoadOrThrow(Sampler(1))), testing::ElementsAre("runnel.random"));
  EXPECT_THAT(StateOf(*LoadOrThrow(Sampler(1), {.outputs = {"best"}})), testing::IsEmpty());
}

TEST(RandomNormalTest, HasItsMeanAndSpreadAndTwoNodesDiffer) {
  constexpr int64_t kCount = 20000;
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {kCount});
  onnx.Output("a", onnx.Node("RandomNormalLike", {x}, {{"mean", 3.0}, {"scale", 2.0}}));
  onnx.Output("b", onnx.Node("RandomNormal", {}, {{"shape", Shape{kCount}}}));
  const Tensors drawn = RunOne(*LoadOrThrow(onnx), {NoiseTensor({kCount})});
  const std::vector<float> a = FloatsIn(drawn[0]);
  const std::vector<float> b = FloatsIn(drawn[1]);
  double mean = 0, variance = 0, covariance = 0, within_one = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    mean += a[i] / kCount;
    variance += (a[i] - 3) * (a[i] - 3) / kCount;
    covariance += (a[i] - 3) * b[i] / kCount;
    within_one += std::abs(b[i]) < 1 ? 1.0 / kCount : 0;
  }
  EXPECT_NEAR(mean, 3, 0.06);
  EXPECT_NEAR(variance, 4, 0.16);
  EXPECT_NEAR(covariance, 0, 0.06);
  EXPECT_NEAR(within_one, 0.683, 0.015);
}

TEST(RandomUniformTest, FillsItsRangeEvenlyAndNeverReachesTheTop) {
  constexpr int64_t kCount = 20000;
  constexpr int kFloat16 = static_cast<int>(DataType::kFloat16);
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {kCount});
  onnx.Output("wide", onnx.Node("RandomUniformLike", {x}, {{"low", -2.0}, {"high", 6.0}}));
  // In these two, rounding alone would often give `high`.
  onnx.Output("far", onnx.Node("RandomUniformLike", {x}, {{"low", 1e6}, {"high", 1e6 + 1}}));
  onnx.Output("half",
              onnx.Node("RandomUniform", {}, {{"shape", Shape{kCount}}, {"dtype", kFloat16}}));
  const Tensors drawn = RunOne(*LoadOrThrow(onnx), {NoiseTensor({kCount})});
  std::array<double, 8> shares = {};
  for (const float value : FloatsIn(drawn[0]))
    shares.at(std::lround(std::floor(value)) + 2) += 1.0 / kCount;
  EXPECT_THAT(shares, testing::Each(testing::DoubleNear(0.125, 0.01)));
  EXPECT_EQ(std::ranges::max(FloatsIn(drawn[1])), 1e6F + 0.9375F);
  EXPECT_EQ(drawn[2].type, DataType::kFloat16);
  EXPECT_EQ(std::ranges::max(FloatsIn(drawn[2])), 1 - 0x1p-11F);
}

TEST(BernoulliTest, GivesOneAsOftenAsEachProbabilitySays) {
  OnnxBuilder onnx;
  onnx.Output("drawn", onnx.Node("Bernoulli", {onnx.Input("p", {1, 4})}));
  const auto model = LoadOrThrow(onnx);
  StreamState state = model->NewState(3);
  constexpr int kChunks = 8192;
  std::array<double, 4> shares = {};
  for (int i = 0; i < kChunks; ++i) {
    const std::vector<float> drawn =
        FloatsIn(RunOne(*model, {MakeTensor({1, 4}, {0, 0.2F, 0.9F, 1})}, state)[0]);
    for (size_t j = 0; j < shares.size(); ++j) shares[j] += drawn[j] / kChunks;
  }
  EXPECT_THAT(shares, testing::ElementsAre(0, testing::DoubleNear(0.2, 0.02),
                                           testing::DoubleNear(0.9, 0.02), 1));
}

}  // namespace
}  // namespace runnel
