// Counters, ids and times, from a chunk's inputs through state to its outputs.
#include <absl/strings/match.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Neither float32 nor float64 holds it.
constexpr int64_t kLargeOdd = (int64_t{1} << 53) + 1;

// state_out = state_in + x, which is also returned.
OnnxBuilder Counter(DataType type) {
  OnnxBuilder onnx;
  const auto sum =
      onnx.Node("Add", {onnx.Input("state_in", {1}, type), onnx.Input("x", {1}, type)});
  onnx.Output("y", sum);
  onnx.Output("state_out", sum);
  return onnx;
}

TEST(ExactValueTest, ACounterLosesNothingAtAnySize) {
  const auto model = LoadOrThrow(Counter(DataType::kInt64));
  StreamState state = model->NewState();
  int64_t total = 0;
  // The words of -1 look like NaNs.
  for (const int64_t step : {int64_t{-1}, int64_t{1} << 24, int64_t{2}, kLargeOdd, int64_t{1}}) {
    EXPECT_THAT(ElementsIn<int64_t>(RunOne(*model, {TensorOf<int64_t>({1}, {step})}, state)[0]),
                ElementsAre(total += step));
  }
  ASSERT_TRUE(model->SetState("state_in", TensorOf<int64_t>({1}, {-kLargeOdd}).view(), state).ok());
  EXPECT_THAT(ElementsIn<int64_t>(RunOne(*model, {TensorOf<int64_t>({1}, {0})}, state)[0]),
              ElementsAre(-kLargeOdd));
}

TEST(ExactValueTest, AFloat64ClockKeepsItsMillisecondsAndRefusesWhatIsNotFinite) {
  const auto model = LoadOrThrow(Counter(DataType::kFloat64));
  StreamState state = model->NewState();
  const auto add = [&](double x) {
    return ElementsIn<double>(RunOne(*model, {TensorOf<double>({1}, {x})}, state)[0])[0];
  };
  add(1.7e9);
  EXPECT_EQ(add(0.001), 1.7e9 + 0.001);
  EXPECT_THAT([&] { add(NAN); }, ThrowsMessage<std::runtime_error>(HasSubstr("input 'x' holds")));
  EXPECT_EQ(add(1e308), 1e308);
  EXPECT_THAT([&] { add(1e308); }, ThrowsMessage<std::runtime_error>(HasSubstr("'state_in'")));
  EXPECT_EQ(add(0), 1e308);
}

TEST(ExactValueTest, APinnedFloat64KeepsEveryDigit) {
  const auto model =
      LoadOrThrow(Counter(DataType::kFloat64), {.pinned = {{"state_in", "1700000000.25"}}});
  EXPECT_THAT(ElementsIn<double>(RunOne(*model, {TensorOf<double>({1}, {1})})[0]),
              ElementsAre(1700000001.25));
}

TEST(ExactValueTest, AHiddenRunningSumIsTheSameHoweverTimeIsCut) {
  OnnxBuilder onnx;
  const auto sums =
      onnx.Node("CumSum", {onnx.Input("x", {kAnySize, 1}, DataType::kInt64), onnx.Int(0)});
  const auto rows =
      onnx.Node("Gather", {onnx.Weights({7, kWidth}), onnx.Node("Mod", {sums, onnx.Int(7)})});
  onnx.Output("sums", sums);
  onnx.Output("y", AddLayer(onnx, "GRU", rows).y);
  const auto model = LoadOrThrow(onnx);
  std::vector<int64_t> steps(300);
  std::iota(steps.begin(), steps.end(), kLargeOdd);
  const Tensor x = TensorOf({300, 1}, steps);
  const Tensors pieces = RunInPieces(*model, {x}, {1, 170, 129});
  std::partial_sum(steps.begin(), steps.end(), steps.begin());
  EXPECT_EQ(ElementsIn<int64_t>(pieces[0]), steps);
  EXPECT_EQ(pieces[1].bytes, RunOne(*model, {x})[1].bytes);
}

TEST(ExactValueTest, AHistoryOfIdsShiftsAlong) {
  OnnxBuilder onnx;
  const auto old = onnx.Input("state_in", {40}, DataType::kInt64);
  const auto id = onnx.Node("Cast", {onnx.Input("x", {1}, DataType::kInt32)}, {{"to", 7}});
  const auto rest = onnx.Node("Slice", {old, onnx.Ints({1}), onnx.Ints({40})});
  onnx.Output("state_out", onnx.Node("Concat", {rest, id}, {{"axis", 0}}));
  onnx.Output("y", onnx.Node("Gather", {old, onnx.Ints({0, 39})}));
  const auto model = LoadOrThrow(onnx);
  StreamState state = model->NewState();
  const auto send = [&](int32_t x) {
    return ElementsIn<int64_t>(RunOne(*model, {TensorOf<int32_t>({1}, {x})}, state)[0]);
  };
  for (int i = 0; i < 41; ++i) send(INT32_MIN + i);
  EXPECT_THAT(send(0), ElementsAre(INT32_MIN + 1, INT32_MIN + 40));
}

// Rows [start, end) of 0, 10, ... 90, where `bounds` makes both from the input.
template <class Bounds>
OnnxBuilder SliceAt(Bounds bounds, int64_t step = 1) {
  OnnxBuilder onnx;
  const auto [start, end] = bounds(onnx, onnx.Input("at", {1}, DataType::kInt64));
  const auto table = onnx.Floats({10}, {0, 10, 20, 30, 40, 50, 60, 70, 80, 90});
  onnx.Output("y", onnx.Node("Slice", {table, start, end, onnx.Ints({0}), onnx.Ints({step})}));
  return onnx;
}

std::vector<float> RowsAt(const Model& model, int64_t at) {
  return FloatsIn(RunOne(model, {TensorOf<int64_t>({1}, {at})})[0]);
}

TEST(MovingSliceTest, OnePlanTakesEveryOffsetAndAChunkThatRunsOffTheEndFails) {
  const auto model = LoadOrThrow(SliceAt([](OnnxBuilder& onnx, const std::string& at) {
    return std::pair(at, onnx.Node("Add", {at, onnx.Int(3)}));
  }));
  EXPECT_THAT(RowsAt(*model, 7), ElementsAre(70, 80, 90));
  EXPECT_THAT(RowsAt(*model, -4), ElementsAre(60, 70, 80));
  EXPECT_NE(*model->FindPrepared(ViewsOf({TensorOf<int64_t>({1}, {2})})), nullptr);
  for (const int64_t at : {int64_t{8}, int64_t{-3}, int64_t{-11}, kLargeOdd}) {
    EXPECT_THAT([&] { RowsAt(*model, at); },
                ThrowsMessage<std::runtime_error>(HasSubstr("'Slice_0': its slice of 3 runs off")));
  }
}

TEST(MovingSliceTest, TheLengthIsFoundThroughProductsAndRepeatedWork) {
  const auto bounds = [](OnnxBuilder& onnx, const std::string& at) {
    const auto block = [&] { return onnx.Node("Mod", {at, onnx.Int(2)}); };
    return std::pair(onnx.Node("Mul", {onnx.Node("Add", {block(), onnx.Int(1)}), onnx.Int(4)}),
                     onnx.Node("Mul", {onnx.Int(4), block()}));
  };
  const auto model = LoadOrThrow(SliceAt(bounds, -3));
  EXPECT_THAT(RowsAt(*model, kLargeOdd), ElementsAre(80, 50));
  EXPECT_EQ(model->info().outputs[0].shape, Shape({2}));
}

// The outputs for `x` as one row, or the chunk's error.
template <class Mask>
absl::StatusOr<std::vector<float>> Masked(const std::vector<float>& x, Mask mask) {
  OnnxBuilder onnx;
  onnx.Output("y", mask(onnx, onnx.Input("x", {1, std::ssize(x)})));
  const auto model = LoadOrThrow(onnx, kAsIs);
  StreamState none;
  std::vector<ChunkCall> calls;
  calls.emplace_back(*model, Tensors{MakeTensor({1, std::ssize(x)}, x)}, none);
  if (const absl::Status status = RunTogether(calls)[0]; !status.ok()) return status;
  return FloatsIn(calls[0].outputs()[0]);
}

std::string ZeroIfNan(OnnxBuilder& onnx, const std::string& x) {
  return onnx.Node("Where", {onnx.Node("IsNaN", {x}), onnx.Floats({}, {0}), x});
}

MATCHER(IsNotMasked, "") {
  return absl::StrContains(arg.status().message(), "input 'x' holds a NaN");
}

TEST(MissingValueTest, OnlyWhatTheGraphMasksIsAdmitted) {
  const auto scaled_sum = [](OnnxBuilder& onnx, const std::string& x) {
    const auto scaled = onnx.Node("Mul", {x, onnx.Floats({}, {2})});
    return onnx.Node("MatMul", {ZeroIfNan(onnx, scaled), onnx.Floats({2, 1}, {1, 1})});
  };
  EXPECT_THAT(Masked({NAN, 3}, scaled_sum).value(), ElementsAre(6));
  EXPECT_THAT(Masked({INFINITY, 3}, scaled_sum), IsNotMasked());

  const auto first_only = [](OnnxBuilder& onnx, const std::string& x) {
    const auto parts = onnx.NodeWithOutputs(2, "Split", {x}, {{"axis", 1}});
    return onnx.Node("Max", {ZeroIfNan(onnx, parts[0]), parts[1]});
  };
  EXPECT_THAT(Masked({NAN, 3}, first_only).value(), ElementsAre(3));
  EXPECT_THAT(Masked({3, NAN}, first_only), IsNotMasked());
}

TEST(MissingValueTest, AMaskMayComeAfterALayerAndMayItselfBeInfinite) {
  const auto skip = [](OnnxBuilder& onnx, const std::string& x) {
    const auto bad = onnx.Node("IsNaN", {onnx.Node("ReduceSum", {x})});
    const auto layer = onnx.Node("MatMul", {x, onnx.Floats({2, 1}, {1, 10})});
    return onnx.Node("Where", {bad, onnx.Floats({}, {-INFINITY}), layer});
  };
  EXPECT_THAT(Masked({1, 2}, skip).value(), ElementsAre(21));
  EXPECT_THAT(Masked({NAN, 2}, skip).value(), ElementsAre(-INFINITY));
}

TEST(MissingValueTest, AQuantisersScaleIsNoMaskAndCostsNoTracing) {
  const auto scale = [](OnnxBuilder& onnx, const std::string& x) {
    return onnx.NodeWithOutputs(3, "DynamicQuantizeLinear", {x})[1];
  };
  EXPECT_EQ(Masked({1, 2, NAN, 4, 5}, scale).status().message(),
            "input 'x' holds a NaN or an infinity; expected finite numbers");
}

TEST(MissingValueTest, ANanThatGetsPastAMaskInputLeavesStateAsItWas) {
  OnnxBuilder onnx;
  const auto x = onnx.Node("Where", {onnx.Input("valid", {1}, DataType::kBool),
                                     onnx.Input("x", {1}), onnx.Floats({}, {1})});
  const auto sum = onnx.Node("Add", {onnx.Input("state_in", {1}), x});
  onnx.Output("y", sum);
  onnx.Output("state_out", sum);
  const auto model = LoadOrThrow(onnx);
  StreamState state = {5};
  const auto send = [&](float valid) {
    RunOne(*model, {MakeTensor({1}, {valid}, DataType::kBool), MakeTensor({1}, {NAN})}, state);
  };
  send(0);
  EXPECT_THAT([&] { send(1); }, ThrowsMessage<std::runtime_error>(HasSubstr("does not mask")));
  EXPECT_THAT(state, ElementsAre(6));
}

}  // namespace
}  // namespace runnel
