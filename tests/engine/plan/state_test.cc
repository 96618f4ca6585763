#include <cmath>
#include <numeric>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/plan/compile.h"
#include "engine/plan/plan.h"
#include "engine/runtime/executor.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(PlannedState);

// Keeps the logarithms of the last 40 inputs, and returns the oldest. Fails on an input over 100.
Program DelayLine() {
  Builder builder = NewBuilder();
  const Value x = NewInput(builder, {1});
  const Value line = NewInput(builder, {40});
  Require(builder, Apply(builder, MapOp::kLess, {x, Value::Scalar(100)}), "too loud");
  const Value next =
      Concat(builder, {Slice(builder, line, 0, 1, 39), Apply(builder, MapOp::kLog, {x})}, 0);
  return Returning(builder, {Slice(builder, line, 0, 0, 1), next});
}

TEST_P(PlannedState, AFaultKeepsItsStreamsStateAndSparesTheOthers) {
  using Kind = Fault::Kind;
  const std::vector<std::pair<float, Kind>> cases = {{1, Kind::kNone},
                                                     {NAN, Kind::kInput},
                                                     {200, Kind::kCheck},
                                                     {0, Kind::kState},
                                                     {1, Kind::kNone}};
  std::vector<float> before(40);
  std::iota(before.begin(), before.end(), 5.0F);
  std::vector<float> after(before.begin() + 1, before.end());
  after.push_back(0);
  for (const LayoutChoice choice : {LayoutChoice::kFastest, LayoutChoice::kInterleavedIfPossible}) {
    WeightStore weights;
    const auto plan = Compile(DelayLine(), {{1, 1, 0}}, {}, weights, choice);
    EXPECT_EQ(plan->shifts.size(), 1);
    std::vector<std::vector<float>> states(cases.size(), before);
    std::vector<float> oldest(cases.size());
    std::vector<const void*> inputs(cases.size());
    std::vector<void*> outputs(cases.size());
    std::vector<StreamData> streams;
    for (size_t i = 0; i < cases.size(); ++i) {
      inputs[i] = &cases[i].first;
      outputs[i] = &oldest[i];
      streams.push_back({&inputs[i], &outputs[i], states[i].data()});
    }
    Executor().Run(*plan, streams);
    for (size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(streams[i].fault.kind, cases[i].second);
      EXPECT_EQ(states[i], cases[i].second == Kind::kNone ? after : before);
    }
    EXPECT_EQ(oldest.back(), 5);
  }
}

TEST_P(PlannedState, TheRowsOfACacheShiftInOneMoveAndAreStoredInOneTransfer) {
  constexpr int kRows = 5, kLength = 23, kSteps = 3;
  Builder builder = NewBuilder();
  const Value x = Apply(builder, MapOp::kSqrt, {NewInput(builder, {kRows, kSteps})});
  const Value kept =
      Slice(builder, NewInput(builder, {kRows, kLength}), 1, kSteps, kLength - kSteps);
  const Program program = Returning(builder, {Concat(builder, {kept, x}, 1)});
  std::vector<float> before(kRows * kLength);
  std::iota(before.begin(), before.end(), 0.0F);
  std::vector<float> after;
  for (auto row = before.begin(); row != before.end(); row += kLength) {
    after.insert(after.end(), row + kSteps, row + kLength);
    after.insert(after.end(), kSteps, 3.0F);
  }
  const std::vector<float> good(kRows * kSteps, 9);
  std::vector<float> bad = good;
  bad.back() = -1;
  for (const LayoutChoice choice : {LayoutChoice::kFastest, LayoutChoice::kInterleavedIfPossible}) {
    WeightStore weights;
    const auto plan = Compile(program, {{1, 0, 0}}, {}, weights, choice);
    EXPECT_EQ(plan->shifts.size(), 1);
    EXPECT_EQ(plan->separate.stores.size(), 1);
    std::vector<std::vector<float>> states(2, before);
    const void* inputs[] = {bad.data(), good.data()};
    StreamData streams[] = {{&inputs[0], nullptr, states[0].data()},
                            {&inputs[1], nullptr, states[1].data()}};
    Executor().Run(*plan, streams);
    EXPECT_EQ(streams[0].fault.kind, Fault::Kind::kState);
    EXPECT_EQ(states, (std::vector{before, after}));
  }
}

TEST_P(PlannedState, AnIntegerThatComesOutInfiniteFailsItsChunk) {
  Builder builder = NewBuilder();
  const Value x = builder.AddInput("x", DataType::kInt64, {1});
  WeightStore weights;
  const auto plan =
      Compile(Returning(builder, {Apply(builder, MapOp::kAtanh, {x})}), {}, {}, weights);
  const int64_t one = 1;
  int64_t result = 0;
  const void* input = &one;
  void* output = &result;
  StreamData stream = {&input, &output};
  Executor().Run(*plan, {&stream, 1});
  EXPECT_EQ(stream.fault.kind, Fault::Kind::kCheck);
}

TEST_P(PlannedState, OnlyTheStepsFromStateToStateAreSerial) {
  Builder builder = NewBuilder();
  const Value x = NewInput(builder, {1, 3});
  const Value h = NewInput(builder, {1, 5});
  const Value from_h = MatMul(builder, h, Weights({5, 5}));
  const Value next = Apply(builder, MapOp::kAdd, {MatMul(builder, x, Weights({3, 5})), from_h});
  const Value y = MatMul(builder, next, Weights({5, 2}));
  WeightStore weights;
  const auto plan = Compile(Returning(builder, {y, next}), {{1, 1, 0}}, {}, weights);
  const std::vector<StepInfo> steps = DescribeSteps(*plan, 1);
  ASSERT_EQ(steps.size(), 5);
  EXPECT_EQ(steps[1].detail, "1x3x5");
  EXPECT_EQ(steps[2].detail, "1x5x5 +add");
  EXPECT_EQ(plan->separate.serial.first, 1);
  EXPECT_EQ(plan->separate.serial.end, 2);
}

TEST_P(PlannedState, PlansAndLayoutsShareOneCopyOfTheWeights) {
  const Value matrix = Weights({30, 20});
  WeightStore weights;
  const auto plan_for = [&](int64_t rows) {
    Builder builder = NewBuilder();
    return Compile(Returning(builder, {MatMul(builder, NewInput(builder, {rows, 30}), matrix)}), {},
                   {}, weights, LayoutChoice::kInterleavedIfPossible);
  };
  const auto panels = [](const Layout& layout) {
    return std::get<ProductStep>(layout.steps[0]).layer.weights.data.constants;
  };
  const auto one = plan_for(1);
  const auto other = plan_for(5);
  EXPECT_EQ(panels(one->separate), panels(other->separate));
  EXPECT_EQ(panels(one->separate), panels(other->interleaved.value()));
}

}  // namespace
}  // namespace runnel
