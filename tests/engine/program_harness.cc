#include "tests/engine/program_harness.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/kernels/steps.h"
#include "engine/model.h"
#include "engine/plan/compile.h"
#include "engine/runtime/executor.h"
#include "tests/engine/program_interpreter.h"

namespace runnel {
namespace {

std::shared_ptr<const Plan> PlanOf(const Program& program,
                                   LayoutChoice choice = LayoutChoice::kFastest,
                                   Precision precision = Precision::kFloat32) {
  WeightStore weights;
  return Compile(program, {}, {.precision = precision}, weights, choice);
}

std::vector<Floats> RunTogether(const Program& program, const Plan& plan,
                                const std::vector<Floats>& inputs) {
  std::vector<Floats> outputs(inputs.size());
  std::vector<std::vector<const void*>> from(inputs.size());
  std::vector<std::vector<void*>> to(inputs.size());
  std::vector<StreamData> streams;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Port& port : program.outputs) {
      outputs[i].emplace_back(WordCount(port.type, port.shape));
    }
    for (const std::vector<float>& input : inputs[i]) from[i].push_back(input.data());
    for (std::vector<float>& output : outputs[i]) to[i].push_back(output.data());
    streams.push_back({from[i].data(), to[i].data()});
  }
  Executor().Run(plan, streams);
  for (const StreamData& stream : streams) EXPECT_EQ(stream.fault.kind, Fault::Kind::kNone);
  return outputs;
}

bool SameBits(const Floats& a, const Floats& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.empty() || std::memcmp(x.data(), y.data(), x.size() * sizeof(float)) == 0;
  });
}

}  // namespace

std::vector<int64_t> Targets() {
  std::vector<int64_t> targets;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    if (InstructionSet() == hwy::TargetName(target)) targets.push_back(target);
  }
  hwy::SetSupportedTargetsForTest(0);
  return targets;
}

std::string TargetSuffix(const testing::TestParamInfo<int64_t>& info) {
  return hwy::TargetName(info.param);
}

void OnEveryTarget::SetUp() { hwy::SetSupportedTargetsForTest(GetParam()); }
void OnEveryTarget::TearDown() { hwy::SetSupportedTargetsForTest(0); }

std::vector<float> OnEveryTarget::Noise(int64_t count, float scale) {
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(-scale, scale)(random_);
  return values;
}

Datum OnEveryTarget::AnyDatum(DataType type) {
  if (IsFloat(type)) {
    const double fraction = std::uniform_real_distribution(-1.0, 1.0)(random_);
    return CastDatum(DatumOf(std::ldexp(fraction, Between(-4, 28))), DataType::kFloat64, type);
  }
  const int64_t bits = std::uniform_int_distribution(INT64_MIN, INT64_MAX)(random_);
  return CastDatum(bits >> Between(0, 63), DataType::kInt64, type);
}

std::vector<float> OnEveryTarget::NoiseWords(DataType type, int64_t count) {
  if (type == DataType::kFloat32) return Noise(count);
  std::vector<std::byte> elements(count * ByteSize(type));
  for (int64_t i = 0; i < count; ++i) {
    WriteDatum(AnyDatum(type), type, &elements[i * ByteSize(type)]);
  }
  std::vector<float> words(count * WordsPerElement(type));
  ToWords(type, elements.data(), words);
  return words;
}

Value OnEveryTarget::Weights(const Shape& shape, float scale) {
  return Value::Floats(shape, Noise(ElementCount(shape), scale));
}

std::pair<Floats, Floats> OnEveryTarget::ExpectSameBitsInAnyBatch(const Program& program,
                                                                  Precision precision) {
  std::vector<Floats> inputs(VectorLanes() + 3);
  for (Floats& stream : inputs) {
    for (const Port& port : program.inputs) {
      stream.push_back(NoiseWords(port.type, port.slots.size()));
    }
  }
  const auto plan = PlanOf(program, LayoutChoice::kFastest, precision);
  const std::vector<Floats> batched = RunTogether(program, *plan, inputs);
  const std::vector<Floats> interleaved = RunTogether(
      program, *PlanOf(program, LayoutChoice::kInterleavedIfPossible, precision), inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Floats alone = RunTogether(program, *plan, {inputs[i]})[0];
    EXPECT_TRUE(SameBits(alone, batched[i])) << "batched stream " << i;
    EXPECT_TRUE(SameBits(alone, interleaved[i])) << "interleaved stream " << i;
  }
  return {inputs[0], batched[0]};
}

void OnEveryTarget::ExpectRight(const Program& program, double tolerance) {
  const auto [inputs, outputs] = ExpectSameBitsInAnyBatch(program);
  const std::vector<std::vector<Real>> expected = Interpret(program, inputs);
  for (size_t output = 0; output < expected.size(); ++output) {
    const DataType type = program.outputs[output].type;
    const std::vector<Real> got = RealsIn(outputs[output], type);
    for (size_t i = 0; i < got.size(); ++i) {
      const Real exact = expected[output][i];
      const Real bound = type == DataType::kFloat32 ? tolerance : 0;
      ASSERT_LE(std::fabs(got[i] - exact), bound * std::max<Real>(1, std::fabs(exact)))
          << got[i] << " for " << exact << " in "
          << "output " << output << ", element " << i;
    }
  }
}

Builder NewBuilder() { return Builder(ModelLimits().memory_bytes); }

Value NewInput(Builder& builder, const Shape& shape) {
  return builder.AddInput("x", DataType::kFloat32, shape);
}

Program Returning(Builder& builder, const std::vector<Value>& outputs) {
  for (const Value& output : outputs) builder.AddOutput("y", output);
  return std::move(builder).Finish();
}

Floats RunAlone(const Program& program, const Floats& inputs, Precision precision) {
  return RunTogether(program, *PlanOf(program, LayoutChoice::kFastest, precision), {inputs})[0];
}

std::vector<std::string> StepsOf(const Program& program) {
  std::vector<std::string> steps;
  for (const StepInfo& step : DescribeSteps(*PlanOf(program), 1))
    steps.push_back(step.kind + " " + step.detail);
  return {steps.begin() + 1, steps.end() - 1};
}

}  // namespace runnel
