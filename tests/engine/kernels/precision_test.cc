#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/algebra/recurrence.h"
#include "engine/kernels/steps.h"
#include "tests/engine/program_harness.h"
#include "tests/engine/program_interpreter.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(NarrowArithmetic);

double SignalToErrorDecibels(const std::vector<float>& exact, const std::vector<float>& rounded) {
  double signal = 0;
  double error = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    signal += std::pow(exact[i], 2);
    error += std::pow(exact[i] - rounded[i], 2);
  }
  return 10 * std::log10(signal / error);
}

TEST_P(NarrowArithmetic, StaysNearFloat32AndKeepsRowsIndependent) {
  for (const auto& [precision, decibels] :
       {std::pair(Precision::kBFloat16, 50), {Precision::kInt8, 42}}) {
    for (int depth = 64; depth < 140; depth += 5) {
      const int rows = 1 + depth % 11;
      const Value weights = Weights({depth, 130 + depth % 7 * 9});
      const auto product = [&](int count) {
        Builder builder = NewBuilder();
        return Returning(builder, {MatMul(builder, NewInput(builder, {count, depth}), weights)});
      };
      const std::vector<float> x = Noise(rows * depth);
      const std::vector<float> exact = RunAlone(product(rows), {x})[0];
      std::vector<float> rounded = RunAlone(product(rows), {x}, precision)[0];
      EXPECT_EQ(rounded != exact, HasDotProducts(precision));
      EXPECT_GT(SignalToErrorDecibels(exact, rounded), decibels);
      if (depth % 20 == 4) ExpectSameBitsInAnyBatch(product(rows), precision);
      rounded.resize(weights.shape()[1]);
      EXPECT_EQ(RunAlone(product(1), {x}, precision)[0], rounded);
    }
  }
}

// Whole numbers from `low` to `high`, with both among them, times `step`.
std::vector<float> Levels(int64_t count, int low, int high, float step = 1) {
  std::mt19937 random(count + low);
  std::vector<float> levels = {static_cast<float>(low), static_cast<float>(high)};
  while (std::ssize(levels) < count) {
    levels.push_back(static_cast<float>(std::uniform_int_distribution(low, high)(random)));
  }
  for (float& level : levels) level *= step;
  return levels;
}

std::vector<float> AsFloats(const std::vector<Real>& values) {
  return {values.begin(), values.end()};
}

TEST_P(NarrowArithmetic, ProductsOfBytesAreExactAndUseInt8WhereThatIs) {
  struct Case {
    int depth, lowest_weight, highest_weight;
  };
  for (const Case& each : {Case{70, -128, 127}, Case{301, -3, 100}, Case{70, -200, 55},
                           Case{73, -40, 214}, Case{70, -200, 200}, Case{1500, 90, 127}}) {
    // The first column has both ends.
    const int steps = each.highest_weight - each.lowest_weight;
    const bool suits_int8 =
        steps <= INT8_MAX - LeastInt8Weight() && HasDotProducts(Precision::kInt8);
    std::vector<float> levels = Levels(each.depth * 131, each.lowest_weight, each.highest_weight);
    levels[131] = levels[1];
    Builder builder = NewBuilder();
    const Value weights = Value::Floats({each.depth, 131}, levels);
    const Program program =
        Returning(builder, {MatMulOfBytes(builder, NewInput(builder, {3, each.depth}), weights)});
    EXPECT_EQ(testing::Value(StepsOf(program), testing::Contains(testing::EndsWith("in int8"))),
              suits_int8);
    const Floats x = {Levels(3 * each.depth, -131, 124)};
    EXPECT_EQ(RunAlone(program, x)[0], AsFloats(Interpret(program, x)[0]));
  }
}

TEST_P(NarrowArithmetic, SumsOfBytesPastFloat32AreRoundedOnce) {
  if (!HasDotProducts(Precision::kInt8)) GTEST_SKIP() << "they are summed in float32 here";
  Builder builder = NewBuilder();
  const Value weights = Value::Floats({6001, 33}, Levels(6001 * 33, 100, 250));
  const Program program =
      Returning(builder, {MatMulOfBytes(builder, NewInput(builder, {2, 6001}), weights)});
  const Floats x = {Levels(2 * 6001, -20, 235)};
  EXPECT_EQ(RunAlone(program, x)[0], AsFloats(Interpret(program, x)[0]));
}

// As a dynamic quantiser writes a layer, on an input that lies transposed.
TEST_P(NarrowArithmetic, AQuantisedLayerIsOneProductWithTheSameBitsInAnyBatch) {
  for (const int rows : {1, 5, 19}) {
    for (const int scales : {1, 70}) {
      Builder builder = NewBuilder();
      const Value x = Transpose(builder, NewInput(builder, {83, rows}), {1, 0});
      const Value range =
          Apply(builder, MapOp::kSub,
                {ExtremeOf(builder, ReduceOp::kMax, x), ExtremeOf(builder, ReduceOp::kMin, x)});
      const Value bytes =
          Apply(builder, MapOp::kRound, {Apply(builder, MapOp::kMul, {x, Value::Scalar(64)})});
      const Value sums =
          MatMulOfBytes(builder, bytes, Value::Floats({83, 70}, Levels(83 * 70, -60, 190)));
      const Value scale = Apply(builder, MapOp::kMul, {range, Weights({scales}, 1e-5F)});
      const Value y = Apply(builder, MapOp::kMul, {sums, scale});
      const Program program = Returning(builder, {Apply(builder, MapOp::kAdd, {y, Weights({70})})});
      ExpectRight(program);
      const std::vector<std::string> steps = StepsOf(program);
      EXPECT_THAT(steps, testing::Contains(
                             testing::HasSubstr(scales == 1 ? "+scale +bias" : "+mul +bias")));
      EXPECT_THAT(steps, testing::Contains(testing::StartsWith("reduce")).Times(2));
    }
  }
}

TEST_P(NarrowArithmetic, RoundingToBytesIsOneExactStepIfOnlyLayersReadThem) {
  constexpr int kDepth = 83;
  for (const auto& [least, zero_point] : {std::pair{0.0F, 101.0F}, {0, 0}, {-128, -6}}) {
    for (const bool is_returned : {false, true}) {
      Builder builder = NewBuilder();
      Value bytes = NewInput(builder, {3, kDepth});
      const Value zero = Value::Scalar(zero_point);
      const auto apply = [&](MapOp op, const Value& b) { bytes = Apply(builder, op, {bytes, b}); };
      apply(MapOp::kDiv, Value::Scalar(1.0F / 256));
      bytes = Apply(builder, MapOp::kRound, {bytes});
      apply(MapOp::kAdd, zero);
      apply(MapOp::kMax, Value::Scalar(least));
      apply(MapOp::kMin, Value::Scalar(least + 255));
      apply(MapOp::kSub, zero);
      // The second layer's weights need offsets.
      std::vector<Value> outputs = {
          MatMulOfBytes(builder, bytes, Value::Floats({kDepth, 70}, Levels(kDepth * 70, -90, 90))),
          MatMulOfBytes(builder, bytes, Value::Floats({kDepth, 20}, Levels(kDepth * 20, 0, 250)))};
      if (is_returned) outputs.push_back(bytes);
      const Program program = Returning(builder, outputs);
      if (zero_point != 0) {
        EXPECT_EQ(testing::Value(StepsOf(program), testing::Contains("quantize 3 rows of 83")),
                  !is_returned && HasDotProducts(Precision::kInt8));
      }
      ExpectSameBitsInAnyBatch(program);
      // Half of them are ties, and some lie past each end.
      const Floats x = {Levels(3 * kDepth, -600, 600, 1.0F / 512)};
      for (const int i : {0, 1}) {
        EXPECT_EQ(RunAlone(program, x)[i], AsFloats(Interpret(program, x)[i]));
      }
    }
  }
}

TEST_P(NarrowArithmetic, AQuantisedLstmLosesNothingInInt8) {
  constexpr int64_t kHidden = 67;
  constexpr int64_t kWeights = 4 * kHidden * kHidden;
  constexpr float kStep = 0.0071F;
  std::vector<float> by_column = Levels(kWeights, -127, 127);
  for (int64_t i = 0; i < kWeights; ++i) {
    const int64_t scale = 50 + i / kHidden;
    by_column[i] =
        (by_column[i] + static_cast<float>(scale % 90)) * 1e-5F * static_cast<float>(scale);
  }
  Builder builder = NewBuilder();
  const LayerInputs inputs{
      .x = NewInput(builder, {1, 2, kHidden}),
      .w = Value::Floats({4 * kHidden, kHidden}, Levels(kWeights, -128, 100, 0.003F)),
      .r = Value::Floats({4 * kHidden, kHidden}, by_column),
      .h = NewInput(builder, {2, kHidden}),
      .x_step = NewInput(builder, {})};
  const Cell cell = {.kind = CellKind::kLstm, .quantize_hidden = true};
  const Program program = Returning(builder, {Recur(builder, cell, false, inputs).y});
  EXPECT_EQ(testing::Value(StepsOf(program),
                           testing::Contains(testing::EndsWith("67 in int8 to 67 in int8"))),
            HasDotProducts(Precision::kInt8));
  ExpectSameBitsInAnyBatch(program);
  // An h that spans 255 steps is left as it is by the cell's own rounding.
  const Floats data = {
      Levels(2 * kHidden, -40, 215, kStep), Levels(2 * kHidden, -100, 155, 0.005F), {kStep}};
  EXPECT_THAT(RunAlone(program, data)[0],
              testing::Pointwise(testing::FloatNear(1e-5), AsFloats(Interpret(program, data)[0])));
}

TEST_P(NarrowArithmetic, WeightsThatInt8WouldSpoilStayInFloat32) {
  std::vector<float> weights = Noise(512 * 128, 0.01F);
  std::fill_n(weights.begin(), 128, 2.0F);
  Builder builder = NewBuilder();
  const Program program = Returning(
      builder, {MatMul(builder, NewInput(builder, {1, 512}), Value::Floats({512, 128}, weights))});
  const std::vector<float> x = Noise(512);
  EXPECT_EQ(RunAlone(program, {x}, Precision::kInt8), RunAlone(program, {x}));
}

}  // namespace
}  // namespace runnel
