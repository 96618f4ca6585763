// TopK, and scatters and lookups in a stream's state.
#include "engine/algebra/by_data.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/plan/compile.h"
#include "engine/plan/plan.h"
#include "engine/runtime/executor.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

using testing::ElementsAre;

RUNNEL_ON_EVERY_TARGET(ByData);

Program BestOf(Builder builder, const Value& x, int64_t k, bool largest) {
  const Best best = FindBest(builder, x, k, largest);
  return Returning(builder, {best.values, Cast(builder, best.positions, DataType::kFloat32)});
}

TEST_P(ByData, TopKIsOneStepAndKeepsTheEarlierOfEqualElements) {
  for (const int64_t k : {1, 100, 3000}) {
    for (const bool largest : {true, false}) {
      Builder builder = NewBuilder();
      const Value scaled =
          Apply(builder, MapOp::kMul, {NewInput(builder, {2, 3000}), Value::Scalar(50)});
      const Value x = Apply(builder, MapOp::kRound, {scaled});
      const Program program = BestOf(std::move(builder), x, k, largest);
      EXPECT_LE(StepsOf(program).size(), 3);
      ExpectRight(program, 0);
    }
  }
}

TEST_P(ByData, TopKOfARowInOrderOrWithOneColumnOfWinners) {
  constexpr int kLength = 5000;
  std::vector<float> rising(kLength);
  std::vector<float> striped(kLength);
  for (int i = 0; i < kLength; ++i) {
    rising[i] = static_cast<float>(i);
    // The period is that of the columns from which the kernel takes its first floor.
    striped[i] = static_cast<float>(i % 32 == 0 ? i : -i);
  }
  Builder builder = NewBuilder();
  const Value x = NewInput(builder, {1, kLength});
  const Program program = BestOf(std::move(builder), x, 3, true);
  EXPECT_THAT(RunAlone(program, {rising})[1], ElementsAre(4999, 4998, 4997));
  EXPECT_THAT(RunAlone(program, {striped})[1], ElementsAre(4992, 4960, 4928));
}

TEST_P(ByData, AScatterOfSingleElementsTakesItsUpdatesInTurn) {
  for (const std::optional<MapOp> op : {std::optional<MapOp>(), {MapOp::kAdd}, {MapOp::kMul}}) {
    Builder builder = NewBuilder();
    const Value ids = builder.AddInput("ids", DataType::kUint32, {200});
    const Value index = Apply(builder, MapOp::kFmod, {ids, Value::Scalar(50, ids.type())});
    const Value table = NewInput(builder, {50, 1});
    ExpectRight(
        Returning(builder, {PutRows(builder, table, index, NewInput(builder, {200, 1}), op)}), 0);
  }
}

TEST_P(ByData, TopKTakesNanForTheLargestAtAnyPlace) {
  std::vector<float> exponents(500);
  for (size_t i = 0; i < exponents.size(); ++i) exponents[i] = static_cast<float>(i);
  exponents[3] = exponents[400] = -1;
  for (const bool largest : {true, false}) {
    Builder builder = NewBuilder();
    const Value x = Apply(builder, MapOp::kLog, {NewInput(builder, {1, 500})});
    EXPECT_EQ(RunAlone(BestOf(std::move(builder), x, 3, largest), {exponents})[1],
              largest ? std::vector<float>({3, 400, 499}) : std::vector<float>({0, 1, 2}));
  }
}

constexpr int64_t kTableRows = 1000;

// Returns row `at` of a table in its state, and then adds x to that row twice over.
Program Ledger() {
  Builder builder = NewBuilder();
  const Value at = Retype(NewInput(builder, {1}), DataType::kInt64);
  const Value x = NewInput(builder, {1, 2});
  Value table = NewInput(builder, {kTableRows, 2});
  const Value row = TakeRows(builder, table, at);
  for (int i = 0; i < 2; ++i) table = PutRows(builder, table, at, x, MapOp::kAdd);
  return Returning(builder, {row, table});
}

TEST_P(ByData, AStepMovesOnlyTheRowsOfStateThatItNamesAndNoneIfItFails) {
  struct Case {
    float at;
    std::array<float, 2> x;
    Fault::Kind fault;
  };
  const std::vector<Case> cases = {{7, {1, 2}, Fault::Kind::kNone},
                                   {8, {1, 3e38}, Fault::Kind::kState},
                                   {kTableRows, {1, 2}, Fault::Kind::kCheck},
                                   {999, {1, 2}, Fault::Kind::kNone}};
  const std::vector<float> before = Noise(2 * kTableRows);
  for (const LayoutChoice choice : {LayoutChoice::kFastest, LayoutChoice::kInterleavedIfPossible}) {
    WeightStore weights;
    const auto plan = Compile(Ledger(), {{2, 1, 0}}, {}, weights, choice);
    EXPECT_LT(plan->separate.arena_floats, kTableRows);
    std::vector<std::vector<float>> states(cases.size(), before);
    std::vector<std::array<float, 2>> rows(cases.size());
    std::vector<std::array<const void*, 2>> inputs(cases.size());
    std::vector<void*> outputs(cases.size());
    std::vector<StreamData> streams;
    for (size_t i = 0; i < cases.size(); ++i) {
      inputs[i] = {&cases[i].at, cases[i].x.data()};
      outputs[i] = rows[i].data();
      streams.push_back({inputs[i].data(), &outputs[i], states[i].data()});
    }
    Executor().Run(*plan, streams);
    for (size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(streams[i].fault.kind, cases[i].fault);
      std::vector<float> after = before;
      if (cases[i].fault == Fault::Kind::kNone) {
        float* row = &after[2 * static_cast<size_t>(cases[i].at)];
        EXPECT_THAT(rows[i], ElementsAre(row[0], row[1]));
        for (const int j : {0, 0, 1, 1}) row[j] += cases[i].x[j];
      }
      EXPECT_EQ(states[i], after);
    }
  }
}

}  // namespace
}  // namespace runnel
