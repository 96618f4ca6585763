// Cells too narrow to keep the CPU busy alone.
#include <gmock/gmock.h>

#include "engine/algebra/recurrence.h"
#include "engine/kernels/steps.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr std::array kCellKinds = {CellKind::kRnn, CellKind::kGru, CellKind::kLstm};

class SmallCells : public OnEveryTarget {
 protected:
  LayerOutputs Run(Builder& builder, CellKind kind, const Value& x, int64_t hidden, bool reverse,
                   std::optional<Value> h = std::nullopt, bool linear_before_reset = true) {
    Cell cell = {.kind = kind, .linear_before_reset = linear_before_reset};
    if (kind == CellKind::kRnn) cell.activations[0] = {ActivationKind::kTanh};
    const int64_t sums = cell.gates() * hidden;
    const Shape state = {x.shape()[1], hidden};
    return Recur(builder, cell, reverse,
                 {.x = x,
                  .w = Weights({sums, x.shape()[2]}, 0.3F),
                  .r = Weights({sums, hidden}, 0.2F),
                  .bias = Weights({2 * sums}),
                  .h = h ? *h : NewInput(builder, state),
                  .c = Weights(state)});
  }
};
INSTANTIATE_TEST_SUITE_P(, SmallCells, testing::ValuesIn(Targets()), TargetSuffix);

TEST_P(SmallCells, StacksAndBothDirectionsShareAStep) {
  for (const CellKind kind : kCellKinds) {
    for (const int steps : {2, 13, 61}) {
      Builder builder = NewBuilder();
      const int64_t hidden = steps == 13 ? VectorLanes() + 1 : Between(1, VectorLanes());
      const Value x = NewInput(builder, {steps, 1, 3});
      const Value h = NewInput(builder, {1, hidden});
      std::vector<Value> outputs;
      for (const bool reverse : {false, true}) {
        const LayerOutputs lower = Run(builder, kind, x, hidden, reverse, h);
        const LayerOutputs upper = Run(builder, kind, lower.y, hidden, reverse, h);
        outputs.insert(outputs.end(), {lower.h, lower.c, upper.y, upper.c});
      }
      const Program program = Returning(builder, outputs);
      ExpectRight(program);
      EXPECT_THAT(StepsOf(program), Contains(testing::ContainsRegex("; then .*; with .*; then ")));
    }
  }
}

TEST_P(SmallCells, GatesMayStartAtAnyLane) {
  for (const CellKind kind : kCellKinds) {
    for (int hidden = 1; hidden <= 2 * VectorLanes() + 1; ++hidden) {
      Builder builder = NewBuilder();
      const LayerOutputs layer = Run(builder, kind, NewInput(builder, {3, 1, 2}), hidden, false);
      SCOPED_TRACE(hidden);
      ExpectRight(Returning(builder, {layer.y, layer.c}));
    }
  }
}

TEST_P(SmallCells, ALayerThatNeedsAllOfAnotherWaitsForIt) {
  Builder builder = NewBuilder();
  const Value x = NewInput(builder, {30, 1, 3});
  const Value h = NewInput(builder, {1, 1});
  const LayerOutputs first = Run(builder, CellKind::kGru, x, 1, false, h);
  const LayerOutputs from_its_end = Run(builder, CellKind::kGru, x, 1, false, first.h);
  const LayerOutputs turned = Run(builder, CellKind::kGru, from_its_end.y, 1, true, h);
  const Program program = Returning(builder, {turned.y});
  ExpectRight(program);
  EXPECT_THAT(StepsOf(program), Not(Contains(HasSubstr(";"))));
}

TEST_P(SmallCells, ManyNarrowRowsShareVectors) {
  for (const CellKind kind : kCellKinds) {
    for (const int steps : {1, 5}) {
      Builder builder = NewBuilder();
      const Value x = NewInput(builder, {steps, Between(45, 70), 2});
      const LayerOutputs layer = Run(builder, kind, x, 3, steps > 1, std::nullopt, steps == 1);
      const Program program = Returning(builder, {layer.y, layer.c});
      ExpectRight(program);
      if (VectorLanes() >= 8) {
        EXPECT_THAT(StepsOf(program), Contains(HasSubstr("vectors of rows")));
      }
    }
  }
}

}  // namespace
}  // namespace runnel
