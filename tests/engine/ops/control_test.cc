// If, Scan and Loop where a stream's data steers them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> Answer(const Model& model, float x, int output = 0) {
  return FloatsIn(RunOne(model, {MakeTensor({1, 1}, {x})})[output]);
}

OnnxBuilder Branch(const OnnxBuilder& outer, const std::string& op, const OnnxBuilder::Names& in) {
  OnnxBuilder branch = outer.Subgraph();
  branch.Output("result", branch.Node(op, in));
  return branch;
}

// Halves x while it is above 1, for at most `limit` trips. Returns "y" and the number of "trips".
OnnxBuilder HalvingLoop(std::optional<int64_t> limit, bool scan_output = false) {
  OnnxBuilder onnx;
  const auto one = onnx.Floats({}, {1});
  OnnxBuilder body = onnx.Subgraph();
  body.Input("trip", {}, DataType::kInt64);
  body.Input("going", {}, DataType::kBool);
  const auto half = body.Node("Mul", {body.Input("value", {1, 1}), body.Floats({}, {0.5F})});
  body.Output("again", body.Node("Greater", {half, one}));
  body.Output("half", half);
  body.Output("next", body.Node("Add", {body.Input("count", {}, DataType::kInt64), body.Int(1)}));
  if (scan_output) body.Output("each", half);
  const auto x = onnx.Input("x", {1, 1});
  const auto outputs = onnx.NodeWithOutputs(
      scan_output ? 3 : 2, "Loop",
      {limit ? onnx.Int(*limit) : "", onnx.Node("Greater", {x, one}), x, onnx.Int(0)},
      {{"body", body}});
  for (const std::string& name : outputs) onnx.Output(name, name);
  return onnx;
}

TEST(IfTest, EachStreamOfABatchTakesItsOwnBranch) {
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {1, 1});
  onnx.Output("y", onnx.Node("If", {onnx.Node("Less", {x, onnx.Floats({}, {0})})},
                             {{"then_branch", Branch(onnx, "Neg", {x})},
                              {"else_branch", Branch(onnx, "Sqrt", {x})}}));
  const auto model = LoadOrThrow(onnx);
  StreamState none;
  std::vector<ChunkCall> calls;
  calls.reserve(20);
  for (int i = 0; i < 20; ++i) {
    calls.emplace_back(*model, Tensors{MakeTensor({1, 1}, {i % 2 == 0 ? 9.0F : -9.0F})}, none);
  }
  RunTogether(calls);
  for (int i = 0; i < 20; ++i) {
    EXPECT_THAT(FloatsIn(calls[i].outputs()[0]), ElementsAre(i % 2 == 0 ? 3 : 9));
  }
}

TEST(IfTest, AnIndexIsCheckedOnlyInTheBranchTaken) {
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {1, 1});
  const auto index = onnx.Node("Cast", {x}, {{"to", 7}});
  onnx.Output("y",
              onnx.Node("If", {onnx.Node("Less", {x, onnx.Floats({}, {10})})},
                        {{"then_branch", Branch(onnx, "Gather", {onnx.Floats({2}, {5, 6}), index})},
                         {"else_branch", Branch(onnx, "Neg", {x})}}));
  const auto model = LoadOrThrow(onnx);
  EXPECT_THAT(Answer(*model, 1), ElementsAre(6));
  EXPECT_THAT(Answer(*model, 50), ElementsAre(-50));
  EXPECT_THAT([&] { Answer(*model, 2); }, ThrowsMessage<std::runtime_error>(HasSubstr("Gather_0")));
}

TEST(IfTest, RefusesShapesThatHangOnData) {
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {1, 1});
  onnx.Output("y", onnx.Node("If", {onnx.Node("Less", {x, onnx.Floats({}, {0})})},
                             {{"then_branch", Branch(onnx, "Neg", {x})},
                              {"else_branch", Branch(onnx, "Squeeze", {x})}}));
  EXPECT_THAT(LoadError(onnx), AllOf(HasSubstr("'If_0'"), HasSubstr("shapes [1,1] and []")));
}

TEST(LoopTest, EndsWhenItsDataSays) {
  for (const std::optional<int64_t> limit : {std::optional<int64_t>(), {INT64_MAX}, {20}}) {
    const auto model = LoadOrThrow(HalvingLoop(limit), kAsIs);
    EXPECT_THAT(Answer(*model, 24), ElementsAre(0.75F));
    EXPECT_THAT(Answer(*model, 24, 1), ElementsAre(5));
    EXPECT_THAT(Answer(*model, 0.5F), ElementsAre(0.5F));
    EXPECT_THAT(Answer(*model, 0.5F, 1), ElementsAre(0));
  }
  EXPECT_THAT(Answer(*LoadOrThrow(HalvingLoop(2), kAsIs), 24), ElementsAre(6));
}

TEST(LoopTest, EachStreamOfABatchGetsAScanOutputOfItsOwnLength) {
  for (const std::optional<int64_t> limit : {std::optional<int64_t>(), {100}}) {
    const auto model = LoadOrThrow(HalvingLoop(limit, /*scan_output=*/true), kAsIs);
    EXPECT_THAT(model->info().outputs[2].shape, ElementsAre(kAnySize, 1, 1));
    StreamState none;
    std::vector<ChunkCall> calls;
    calls.reserve(70);
    for (int i = 0; i < 70; ++i) {
      calls.emplace_back(*model, Tensors{MakeTensor({1, 1}, {std::ldexp(1.0F, i)})}, none);
    }
    EXPECT_THAT(RunTogether(calls), testing::Each(absl::OkStatus()));
    std::vector<float> halves;
    for (int i = 0; i < 70; ++i) {
      EXPECT_THAT(calls[i].outputs()[2].shape, ElementsAre(i, 1, 1));
      EXPECT_EQ(FloatsIn(calls[i].outputs()[2]), halves);
      halves.insert(halves.begin(), std::ldexp(1.0F, i));
    }
  }
}

std::vector<std::string> KindsOfSteps(const Model& model) {
  std::vector<std::string> kinds;
  for (const StepInfo& step : (*model.Prepare(ViewsOf(model.ExampleInputs())))->Steps(1, false)) {
    kinds.push_back(step.kind);
  }
  return kinds;
}

TEST(LoopTest, ItsPlanDoesNotGrowWithItsBound) {
  const std::vector<std::string> kinds = KindsOfSteps(*LoadOrThrow(HalvingLoop(100), kAsIs));
  EXPECT_THAT(kinds, testing::Contains("loop"));
  EXPECT_EQ(kinds, KindsOfSteps(*LoadOrThrow(HalvingLoop(3), kAsIs)));
}

TEST(LoopTest, ATensorThatGrowsAtEachTripHasTheLengthOfItsLast) {
  OnnxBuilder onnx;
  OnnxBuilder body = onnx.Subgraph();
  body.Input("trip", {}, DataType::kInt64);
  body.Input("going", {}, DataType::kBool);
  const auto all = body.Input("all", {kAnySize, 1});
  const auto next = body.Node("Sub", {body.Node("ReduceMin", {all}), body.Floats({}, {1})});
  body.Output("again", body.Node("Greater", {next, body.Floats({}, {0})}));
  body.Output("more", body.Node("Concat", {all, next}, {{"axis", 0}}));
  onnx.Output("y", onnx.Node("Loop", {onnx.Int(9), "", onnx.Input("x", {1, 1})}, {{"body", body}}));
  EXPECT_THAT(Answer(*LoadOrThrow(onnx, kAsIs), 7), ElementsAre(7, 6, 5, 4, 3, 2, 1, 0));
}

TEST(LoopTest, RefusesArithmeticOnWhatHasALengthThatDataDecides) {
  OnnxBuilder onnx = HalvingLoop(20, /*scan_output=*/true);
  onnx.Output("mean", onnx.Node("ReduceMean", {"Loop_0:2"}));
  EXPECT_THAT(LoadError(onnx, kAsIs),
              AllOf(HasSubstr("'ReduceMean_0'"), HasSubstr("decides the length")));
}

// Updates its state by a large layer if "x" starts with a number that is above zero.
OnnxBuilder GatedLayer() {
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {1, 128});
  const auto state = onnx.Input("state_in", {1, 128});
  OnnxBuilder layer = onnx.Subgraph();
  layer.Output("next",
               layer.Node("MatMul", {layer.Node("Add", {x, state}), onnx.Weights({128, 128})}));
  const auto first = onnx.Node("Gather", {x, onnx.Int(0)}, {{"axis", 1}});
  const auto loud = onnx.Node("And", {onnx.Node("Not", {onnx.Node("IsNaN", {first})}),
                                      onnx.Node("Greater", {first, onnx.Floats({}, {0})})});
  const auto next = onnx.Node(
      "If", {loud}, {{"then_branch", layer}, {"else_branch", Branch(onnx, "Identity", {state})}});
  onnx.Output("y", next);
  onnx.Output("state_out", next);
  return onnx;
}

TEST(IfTest, ALargeBranchRunsOnlyForTheStreamsThatTakeItInTheSameBits) {
  const auto model = LoadOrThrow(GatedLayer());
  EXPECT_THAT(KindsOfSteps(*model),
              AllOf(testing::Contains("branch"), testing::Not(testing::Contains("product"))));
  std::vector<StreamState> together(40, FloatsIn(NoiseTensor({128})));
  std::vector<StreamState> alone = together;
  std::vector<ChunkCall> calls;
  for (int i = 0; i < 40; ++i) {
    std::vector<float> x = FloatsIn(NoiseTensor({128}, i));
    if (i % 7 == 0) x[0] = NAN;
    calls.emplace_back(*model, Tensors{MakeTensor({1, 128}, x)}, together[i]);
    RunOne(*model, {MakeTensor({1, 128}, x)}, alone[i]);
    EXPECT_EQ(alone[i] != together[i], x[0] > 0);
  }
  EXPECT_THAT(RunTogether(calls), testing::Each(absl::OkStatus()));
  EXPECT_EQ(together, alone);
}

// Subtracts 1 from x until its body's condition, x > 0 or else `always`, is false.
OnnxBuilder Countdown(bool always) {
  OnnxBuilder onnx;
  OnnxBuilder body = onnx.Subgraph();
  body.Input("trip", {}, DataType::kInt64);
  const auto going = body.Input("going", {}, DataType::kBool);
  const auto less = body.Node("Sub", {body.Input("value", {1, 1}), body.Floats({}, {1})});
  body.Output("again", always ? going : body.Node("Greater", {less, body.Floats({}, {0})}));
  body.Output("less", less);
  onnx.Output("y", onnx.Node("Loop", {"", "", onnx.Input("x", {1, 1})}, {{"body", body}}));
  return onnx;
}

TEST(LoopTest, ARunawayFailsItsOwnChunkAtTheLimit) {
  const auto model =
      LoadOrThrow(Countdown(false), {.state_mode = StateMode::kNone, .limits = {.trips = 5000}});
  StreamState none;
  std::vector<ChunkCall> calls;
  for (const float x : {5000.0F, 5001.0F, 1e30F, 3.0F}) {
    calls.emplace_back(*model, Tensors{MakeTensor({1, 1}, {x})}, none);
  }
  const absl::Status past =
      absl::InvalidArgumentError("node 'Loop_0': it ran past the limit of 5000 trips");
  EXPECT_THAT(RunTogether(calls), ElementsAre(absl::OkStatus(), past, past, absl::OkStatus()));
  EXPECT_THAT(FloatsIn(calls[0].outputs()[0]), ElementsAre(0));
  EXPECT_THAT(FloatsIn(calls[3].outputs()[0]), ElementsAre(0));
}

TEST(LoopTest, RefusesOneThatNeverEnds) {
  EXPECT_THAT(LoadError(Countdown(true)), AllOf(HasSubstr("'Loop_0'"), HasSubstr("trips")));
}

TEST(ScanTest, HonoursAxesAndDirectionsAndTakesNoSteps) {
  OnnxBuilder onnx;
  OnnxBuilder body = onnx.Subgraph();
  const auto total = body.Input("total", {1});
  const auto sum = body.Node("Add", {total, body.Input("step", {1})});
  body.Output("next", sum);
  body.Output("each", sum);
  const std::vector<int64_t> one = {1};
  const auto outputs =
      onnx.NodeWithOutputs(2, "Scan", {onnx.Floats({1}, {100}), onnx.Input("x", {1, kAnySize})},
                           {{"body", body},
                            {"num_scan_inputs", 1},
                            {"scan_input_axes", one},
                            {"scan_input_directions", one},
                            {"scan_output_axes", one},
                            {"scan_output_directions", one}});
  for (const std::string& name : outputs) onnx.Output(name, name);
  const auto model = LoadOrThrow(onnx, kAsIs);
  EXPECT_THAT(FloatsIn(RunOne(*model, {MakeTensor({1, 3}, {1, 2, 4})})[1]),
              ElementsAre(107, 106, 104));
  const Tensors none = RunOne(*model, {MakeTensor({1, 0}, {})});
  EXPECT_THAT(FloatsIn(none[0]), ElementsAre(100));
  EXPECT_THAT(none[1].shape, ElementsAre(1, 0));
}

}  // namespace
}  // namespace runnel
