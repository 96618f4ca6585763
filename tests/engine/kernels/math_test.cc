#include <cmath>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/recurrence.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(Math);

std::vector<float> Compute(MapOp op, const std::vector<float>& x) {
  Builder builder = NewBuilder();
  return RunAlone(Returning(builder, {Apply(builder, op, {NewInput(builder, {std::ssize(x)})})}),
                  {x})[0];
}

// Evenly spread, and then ever closer to zero.
std::vector<float> Points(float low, float high) {
  constexpr int kCount = 20000;
  std::vector<float> points;
  for (int i = 1; i <= kCount; ++i) {
    points.push_back(low + (high - low) * static_cast<float>(i) / kCount);
    points.push_back(high * std::exp(-40.0F * static_cast<float>(i) / kCount));
  }
  return points;
}

TEST_P(Math, FunctionsHoldTheirStatedError) {
  struct Case {
    MapOp op;
    double (*exact)(double);
    float low, high;
    bool absolute = false;
  };
  const Case cases[] = {
      {MapOp::kTanh, std::tanh, -12, 12},
      {MapOp::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -80, 80},
      {MapOp::kExp, std::exp, -86.9F, 88.7F},
      {MapOp::kExpm1, std::expm1, -20, 20},
      {MapOp::kLog, std::log, 0, 4},
      {MapOp::kLog, std::log, 0, 1e30F},
      {MapOp::kLog1p, std::log1p, -1, 50},
      {MapOp::kErf, std::erf, -6, 6},
      {MapOp::kAtan, std::atan, -30, 30},
      {MapOp::kSin, std::sin, -20000, 20000, true},
      {MapOp::kCos, std::cos, -20000, 20000, true},
  };
  for (const Case& test : cases) {
    const std::vector<float> x = Points(test.low, test.high);
    const std::vector<float> y = Compute(test.op, x);
    double worst = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double exact = test.exact(x[i]);
      ASSERT_FALSE(std::isnan(y[i])) << OpName(test.op) << " at " << x[i];
      if (exact != y[i]) {
        worst = std::max(worst, std::fabs(y[i] - exact) / (test.absolute ? 1 : std::fabs(exact)));
      }
    }
    EXPECT_LT(worst, 5e-7) << OpName(test.op);
  }
}

TEST_P(Math, GatesHoldTheirStatedError) {
  const std::vector<float> x = Points(-30, 30);
  Builder builder = NewBuilder();
  // With no input and c = 1, an LSTM's new c is its forget gate.
  const LayerInputs inputs = {
      .x = NewInput(builder, {1, std::ssize(x), 1}),
      .w = Value::Floats({4, 1}, {0, 0, 1, 0}),
      .r = Value::Floats({4, 1}, {0, 0, 0, 0}),
      .c = Value::Floats({std::ssize(x), 1}, std::vector<float>(x.size(), 1))};
  const std::vector<float> gates =
      RunAlone(Returning(builder, {Recur(builder, {}, false, inputs).c}), {x})[0];
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_NEAR(gates[i], 1 / (1 + std::exp(-double{x[i]})), 3e-7) << x[i];
  }
}

TEST_P(Math, InfinitiesAndNaNsMatchTheScalarDefinition) {
  for (int code = 0; Arity(static_cast<MapOp>(code)) == 1; ++code) {
    const auto op = static_cast<MapOp>(code);
    const std::vector<float> top = {1, -1, 0, 0, -1, 1e30F, -1e30F, -2};
    const std::vector<float> bottom = {0, 0, 0, 1, 1, 1, 1, 1};
    Builder builder = NewBuilder();
    // Inputs must be finite, so the program makes the others.
    const Value x =
        Apply(builder, MapOp::kDiv, {NewInput(builder, {8}), Value::Floats({8}, bottom)});
    const std::vector<float> y = RunAlone(Returning(builder, {Apply(builder, op, {x})}), {top})[0];
    for (size_t i = 0; i < y.size(); ++i) {
      const float exact = Evaluate(op, top[i] / bottom[i]);
      SCOPED_TRACE(std::string(OpName(op)) + " of " + std::to_string(top[i] / bottom[i]));
      ASSERT_EQ(std::isnan(y[i]), std::isnan(exact));
      if (y[i] != exact && !std::isnan(exact)) {
        EXPECT_NEAR(y[i], exact, 1e-6);
      }
    }
  }
}

TEST_P(Math, DenormalsAreFlushedAndTheCallersModeIsRestored) {
  Builder builder = NewBuilder();
  const Value tiny = Apply(builder, MapOp::kMul, {NewInput(builder, {1}), Value::Scalar(1e-20)});
  EXPECT_EQ(RunAlone(Returning(builder, {tiny}), {{1e-20F}})[0][0], 0);
  const volatile float small = 1e-20F;
  EXPECT_GT(small * small, 0);
}

}  // namespace
}  // namespace runnel
