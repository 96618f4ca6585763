// Runs hand-built programs through the optimiser, the planner and the kernels.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "engine/model_options.h"
#include "engine/program/builder.h"

namespace runnel {

// The words of each input or of each output.
using Floats = std::vector<std::vector<float>>;

// Runs each test once on every instruction set that this machine has.
class OnEveryTarget : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::vector<float> Noise(int64_t count, float scale = 1);
  // Noise for a float32. Integers are of every size that `type` has.
  std::vector<float> NoiseWords(DataType type, int64_t count);
  Datum AnyDatum(DataType type);
  Value Weights(const Shape& shape, float scale = 1);
  int Between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  // Feeds `program` noise for several streams, and expects the interpreter's results, in the same
  // bits alone, batched and in the interleaved layout. Only float32 outputs have a tolerance.
  void ExpectRight(const Program& program, double tolerance = 2e-5);
  // The same without the interpreter. Returns one stream's inputs and outputs.
  std::pair<Floats, Floats> ExpectSameBitsInAnyBatch(const Program& program,
                                                     Precision precision = Precision::kFloat32);

  std::mt19937 random_{7};
};

std::vector<int64_t> Targets();
std::string TargetSuffix(const testing::TestParamInfo<int64_t>& info);
// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define RUNNEL_ON_EVERY_TARGET(suite)    \
  class suite : public OnEveryTarget {}; \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(Targets()), TargetSuffix)
// NOLINTEND(bugprone-macro-parentheses)

Builder NewBuilder();
Value NewInput(Builder& builder, const Shape& shape);
// Finishes the program with these outputs.
Program Returning(Builder& builder, const std::vector<Value>& outputs);

Floats RunAlone(const Program& program, const Floats& inputs,
                Precision precision = Precision::kFloat32);
// Each step as "kind detail", with the load and the store left out.
std::vector<std::string> StepsOf(const Program& program);

}  // namespace runnel
