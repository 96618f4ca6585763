// Which chunks a model takes: free axes, cutting, pinned inputs and deciding values.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Like a voice detector: any number of samples make one step of the cell.
OnnxBuilder PoolingFrontEnd() {
  OnnxBuilder onnx;
  const std::string x =
      onnx.Node("Unsqueeze", {onnx.Input("x", {kAnySize, kAnySize}), onnx.Ints({1})});
  const std::string bands = onnx.Node("Conv", {x, onnx.Weights({kWidth, 1, 20})});
  const std::string step =
      onnx.Node("Transpose", {onnx.Node("GlobalMaxPool", {bands})}, {{"perm", Sizes{2, 0, 1}}});
  const LayerNames gru = AddLayer(onnx, "GRU", step, {.h = onnx.Input("h", {1, kAnySize, kWidth})});
  onnx.Output("y", AddDense(onnx, gru.y));
  onnx.Output("hn", gru.h);
  return onnx;
}

TEST(ChunkShapesTest, AxisThatCannotBeCutIsLeftToTheUser) {
  const auto model = LoadOrThrow(PoolingFrontEnd());
  EXPECT_THAT(model->info().unsettled_shape,
              AllOf(HasSubstr("axis 1 of input 'x'"), HasSubstr(R"(shapes["x"] = {1,SIZE)"),
                    HasSubstr(R"(frames["x"] =)")));
  EXPECT_EQ(model->info().inputs[0].shape, Shape({1, kAnySize}));
  EXPECT_FALSE(model->info().inputs[0].time_axis);
}

TEST(ChunkShapesTest, BatchOfStateStaysOneThoughOthersWouldBroadcast) {
  OnnxBuilder onnx;
  const std::string x = onnx.Input("x", {kAnySize, kAnySize});
  const std::string h =
      AddUnrolledGru(onnx, AddDense(onnx, x, 16), onnx.Input("h", {kAnySize, kWidth}));
  onnx.Output("y", AddDense(onnx, h, kWidth, 1));
  onnx.Output("hn", h);
  EXPECT_EQ(LoadOrThrow(onnx)->info().state[0].shape, Shape({1, kWidth}));
}

TEST(ChunkShapesTest, ShapeOrExampleSettlesIt) {
  for (const ModelOptions& options : {ModelOptions{.shapes = {{"x", {kAnySize, 50}}}},
                                      ModelOptions{.example_shapes = {{"x", {3, 16, 1, 50}}}}}) {
    const auto model = LoadOrThrow(PoolingFrontEnd(), options);
    EXPECT_EQ(model->info().unsettled_shape, "");
    EXPECT_EQ(model->info().inputs[0].shape, Shape({1, 50}));
    EXPECT_FALSE(model->Prepare(ViewsOf({NoiseTensor({1, 51})})).ok());
  }
}

TEST(ChunkShapesTest, ExampleLeavesTimeFree) {
  const auto model = LoadOrThrow(SequenceGru(), {.example_shapes = {{"x", {9, 1, kWidth}}}});
  EXPECT_EQ(model->info().inputs[0].shape, Shape({kAnySize, 1, kWidth}));
}

OnnxBuilder LayerWithState(const std::string& direction) {
  OnnxBuilder onnx;
  const std::string x = onnx.Input("x", {kAnySize, kAnySize, kWidth});
  const LayerNames gru = AddLayer(
      onnx, "GRU", x, {.h = onnx.Input("h", {1, kAnySize, kWidth}), .direction = direction});
  onnx.Output("y", gru.y);
  onnx.Output("hn", gru.h);
  return onnx;
}

TEST(ChunkShapesTest, ExampleWithSeveralRowsGivesEachItsOwnState) {
  const auto model =
      LoadOrThrow(LayerWithState("forward"), {.example_shapes = {{"x", {9, 2, 3, kWidth}}}});
  EXPECT_EQ(model->info().inputs[0].shape, Shape({kAnySize, 3, kWidth}));
  EXPECT_EQ(model->info().state[0].shape, Shape({1, 3, kWidth}));
}

TEST(ChunkShapesTest, LayersDictateSizesThatTheFileLeavesFree) {
  OnnxBuilder onnx;
  const Shape unknown(3, kAnySize);
  std::string x = onnx.Input("x", unknown);
  const std::string h = onnx.Input("h", unknown);
  OnnxBuilder::Names ends;
  for (const int64_t i : {0, 1, 2}) {
    const std::string own =
        onnx.Node("Slice", {h, onnx.Ints({i}), onnx.Ints({i + 1}), onnx.Ints({0})});
    const LayerNames gru = AddLayer(onnx, "GRU", x, {.h = own});
    x = gru.y;
    ends.push_back(gru.h);
  }
  onnx.Output("y", x);
  onnx.Output("hn", onnx.Node("Concat", ends, {{"axis", 0}}));
  const auto model = LoadOrThrow(onnx);
  EXPECT_EQ(model->info().unsettled_shape, "");
  EXPECT_EQ(model->info().inputs[0].shape, Shape({kAnySize, 1, kWidth}));
  EXPECT_EQ(model->info().state[0].shape, Shape({3, 1, kWidth}));
}

TEST(ChunkShapesTest, TimeOfAModelWithStateIsCutOnlyIfProven) {
  const auto forward = LoadOrThrow(LayerWithState("forward"));
  EXPECT_EQ(forward->info().inputs[0].time_axis, 0);
  EXPECT_EQ(forward->info().unsettled_shape, "");
  const Tensor x = NoiseTensor({300, 1, kWidth});
  const auto exact = LoadOrThrow(LayerWithState("forward"), {.shapes = {{"x", x.shape}}});
  EXPECT_EQ(RunInPieces(*forward, {x}, {1, 299})[0].bytes, RunOne(*exact, {x})[0].bytes);

  EXPECT_THAT(LoadOrThrow(LayerWithState("reverse"))->info().unsettled_shape,
              AllOf(HasSubstr("axis 0"), HasSubstr("GRU_0")));
}

TEST(ChunkShapesTest, ConvolutionWithItsOwnCacheIsCut) {
  OnnxBuilder onnx;
  const std::string x = onnx.Input("x", {kAnySize, 1, kWidth});
  const std::string joined =
      onnx.Node("Concat", {onnx.Input("cache", {2, 1, kWidth}), x}, {{"axis", 0}});
  onnx.Output("y", AddTimeConv(onnx, joined, {}));
  onnx.Output("cache_out", onnx.Node("Slice", {joined, onnx.Ints({-2}), onnx.Ints({INT64_MAX})}));
  const auto model = LoadOrThrow(onnx);
  ASSERT_EQ(model->info().inputs[0].time_axis, 0);
  const Tensor data = NoiseTensor({9, 1, kWidth});
  const Tensors as_file =
      RunOne(*LoadOrThrow(onnx, kAsIs),
             {data, MakeTensor({2, 1, kWidth}, std::vector<float>(2 * kWidth))});
  EXPECT_LT(RelativeError(RunInPieces(*model, {data}, {1, 5, 3})[0], as_file[0]), 1e-6);
}

TEST(ChunkShapesTest, StateFollowsTheImageSizeThatTheUserGives) {
  OnnxBuilder onnx;
  const auto image = [&](const char* name) {
    return onnx.Input(name, {kAnySize, 1, kAnySize, kAnySize}, DataType::kFloat32, {"N", "H", "W"});
  };
  const std::string both = onnx.Node("Concat", {image("x"), image("state")}, {{"axis", 1}});
  const std::string next =
      onnx.Node("Conv", {both, onnx.Weights({1, 2, 3, 3})}, {{"pads", Sizes{1, 1, 1, 1}}});
  onnx.Output("y", onnx.Node("Relu", {next}));
  onnx.Output("next_state", next);
  EXPECT_THAT(LoadOrThrow(onnx)->info().unsettled_shape,
              HasSubstr(R"(shapes["x"] = {1,1,SIZE,SIZE)"));
  const auto model = LoadOrThrow(onnx, {.example_shapes = {{"x", {1, 1, 6, 9}}}});
  EXPECT_EQ(model->info().state[0].shape, Shape({1, 1, 6, 9}));
}

TEST(ChunkShapesTest, AxisThatIsNormalisedIsNoBatch) {
  OnnxBuilder onnx;
  onnx.Output("y", onnx.Node("Softmax", {onnx.Input("x", {kAnySize, kAnySize})}, {{"axis", 0}}));
  EXPECT_EQ(LoadOrThrow(onnx)->info().inputs[0].batch_axis, 1);
}

TEST(ChunkShapesTest, FreeAxisWithOneTrueSizeIsFound) {
  OnnxBuilder onnx;
  onnx.Output("y", AddDense(onnx, onnx.Input("x", {kAnySize, kAnySize}), 39));
  EXPECT_EQ(LoadOrThrow(onnx)->ExampleInputs()[0].shape.back(), 39);
}

TEST(ChunkShapesTest, AsksForAShapeWhenNoGuessFits) {
  OnnxBuilder onnx;
  onnx.Output("y", onnx.Node("Reshape", {onnx.Input("x", {kAnySize}), onnx.Ints({7, 11})}));
  EXPECT_THAT(LoadError(onnx), HasSubstr(R"(shapes["x"] =)"));
  EXPECT_EQ(LoadOrThrow(onnx, {.shapes = {{"x", {77}}}})->info().outputs[0].shape, Shape({7, 11}));
}

// Doubles "x" when "rate" is 16000, and else returns two copies of it.
OnnxBuilder BranchOnRate() {
  OnnxBuilder onnx;
  const std::string x = onnx.Input("x", {2});
  OnnxBuilder wide = onnx.Subgraph();
  wide.Output("doubled", wide.Node("Add", {x, x}));
  OnnxBuilder narrow = onnx.Subgraph();
  narrow.Output("copies", narrow.Node("Concat", {x, x}, {{"axis", 0}}));
  const std::string is_wide =
      onnx.Node("Equal", {onnx.Input("rate", {}, DataType::kInt64), onnx.Int(16000)});
  onnx.Output("y", onnx.Node("If", {is_wide}, {{"then_branch", wide}, {"else_branch", narrow}}));
  return onnx;
}

TEST(ChunkShapesTest, EachDecidingValueHasItsOwnPlan) {
  const auto model = LoadOrThrow(BranchOnRate());
  const Tensor x = MakeTensor({2}, {1, 2});
  const Tensors wide = {x, MakeTensor({}, {16000}, DataType::kInt64)};
  const Tensors narrow = {x, MakeTensor({}, {8000}, DataType::kInt64)};
  EXPECT_THAT(FloatsIn(RunOne(*model, wide)[0]), ElementsAre(2, 4));
  EXPECT_THAT(FloatsIn(RunOne(*model, narrow)[0]), ElementsAre(1, 2, 1, 2));
  EXPECT_FALSE((*model->Prepare(ViewsOf(wide)))->Fits(ViewsOf(narrow)));
  EXPECT_EQ(model->ExampleInputs()[1].bytes, wide[1].bytes);
  EXPECT_EQ(model->info().outputs[0].shape, Shape{kAnySize});
}

TEST(ChunkShapesTest, ShapesMayWaitForTheFirstChunk) {
  OnnxBuilder onnx;
  onnx.Output("y", onnx.Node("Reshape",
                             {onnx.Input("x", {6}), onnx.Input("shape", {2}, DataType::kInt64)}));
  const Tensors chunk = {NoiseTensor({6}), MakeTensor({2}, {3, 2}, DataType::kInt64)};
  EXPECT_EQ(RunOne(*LoadOrThrow(onnx), chunk)[0].shape, Shape({3, 2}));
}

TEST(ChunkShapesTest, PinnedInputsLeaveTheChunk) {
  const auto model =
      LoadOrThrow(BranchOnRate(), {.pinned = {{"rate", "16000"}, {"x", " 1.5, -2"}}});
  EXPECT_TRUE(model->info().inputs.empty());
  EXPECT_THAT(FloatsIn(RunOne(*model, {})[0]), ElementsAre(3, -4));
}

TEST(ChunkShapesTest, UnusedInputMayBeLeftOut) {
  OnnxBuilder onnx = SequenceGru();
  onnx.Input("spare", {kAnySize, 3});
  const auto model = LoadOrThrow(onnx);
  EXPECT_TRUE(model->info().inputs[1].unused);
  EXPECT_EQ(model->info().unsettled_shape, "");
  const Tensor x = NoiseTensor({2, 1, kWidth});
  EXPECT_EQ(RunOne(*model, {x, {}})[0].bytes, RunOne(*model, {x, NoiseTensor({5, 3})})[0].bytes);
}

TEST(ChunkShapesTest, OptionsThatDoNotFitAreRefusedByName) {
  const std::pair<ModelOptions, const char*> cases[] = {
      {{.pinned = {{"sr", "1"}}}, "no input 'sr'; its inputs are 'x', 'rate'"},
      {{.pinned = {{"rate", "16k"}}}, "'16k' is not"},
      {{.pinned = {{"rate", "1.5"}}}, "holds int64"},
      {{.pinned = {{"x", "nan"}}}, "'nan' is not"},
      {{.pinned = {{"x", "1,2,3"}}}, "3 numbers do not fill"},
      {{.shapes = {{"x", {3}}}}, "the file declares [2]"},
      {{.shapes = {{"x", {1, 2}}}}, "the file declares [2]"},
      {{.state_pairs = {{"x", "y"}}}, "no output 'x'"},
      {{.state_mode = StateMode::kNone, .state_pairs = {{"y", "x"}}}, "contradicts"},
      {{.outputs = {"z"}}, "no output 'z'"}};
  for (const auto& [options, message] : cases) {
    EXPECT_THAT(LoadError(BranchOnRate(), options), HasSubstr(message));
  }
}

}  // namespace
}  // namespace runnel
