#include <algorithm>
#include <cmath>

#include "engine/kernels/steps.h"
#include "engine/program/products.h"
#include "tests/engine/program_harness.h"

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
      rounded.resize(weights.shape()[1]);
      EXPECT_EQ(RunAlone(product(1), {x}, precision)[0], rounded);
    }
  }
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
