// What a stream carries in a model that has no state inputs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const ModelOptions kCarry = {.state_mode = StateMode::kCarry};

class StreamingTest : public testing::Test {
 protected:
  std::string Sequence(const char* name = "x", int64_t steps = kAnySize) {
    return onnx_.Input(name, {steps, kAnySize, kWidth});
  }
  std::string Gru(const std::string& x) { return AddLayer(onnx_, "GRU", x).y; }
  std::string LastStep(const std::string& y) { return onnx_.Node("Gather", {y, onnx_.Int(-1)}); }

  // The pieces must give what the file gives for the whole, and the bits of any other cutting.
  void ExpectStreams(const ModelOptions& options = {},
                     const Sizes& lengths = {1, 5, 2, 0, 19, 1, 8}) {
    const auto model = LoadOrThrow(onnx_, options);
    const int64_t total = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    Tensors inputs;
    for (const TensorSpec& input : model->info().inputs) {
      Shape shape = input.shape;
      if (input.time_axis) shape[*input.time_axis] = total;
      inputs.push_back(NoiseTensor(shape, inputs.size()));
    }
    ASSERT_THAT(StateOf(*model), Not(IsEmpty())) << model->info().state_summary;
    ModelOptions as_file = options;
    as_file.state_mode = StateMode::kNone;
    const Tensors expected = RunOne(*LoadOrThrow(onnx_, as_file), inputs);
    const Tensors pieces = RunInPieces(*model, inputs, lengths);
    const Tensors whole = RunOne(*model, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(pieces[i].shape, expected[i].shape);
      EXPECT_LT(RelativeError(pieces[i], expected[i]), 1e-5);
      EXPECT_EQ(pieces[i].bytes, whole[i].bytes);
    }
  }

  void ExpectStandsAlone(const std::string& why) {
    const auto model = LoadOrThrow(onnx_);
    EXPECT_THAT(StateOf(*model), IsEmpty());
    EXPECT_THAT(model->info().state_summary, AllOf(HasSubstr("stands alone"), HasSubstr(why)));
    EXPECT_EQ(model->info().unsettled_shape, "");
    EXPECT_FALSE(model->info().inputs[0].time_axis);
  }

  // For a model whose recurrent layers all run forward.
  void ExpectLooksAhead(const std::string& node) {
    EXPECT_THAT(LoadError(onnx_),
                AllOf(HasSubstr("'" + node + "' looks ahead"), HasSubstr("StateMode::kNone"),
                      Not(HasSubstr("StateMode::kCarry"))));
    EXPECT_THAT(LoadError(onnx_, kCarry),
                AllOf(HasSubstr("StateMode::kCarry` cannot"), HasSubstr(node)));
    EXPECT_THAT(StateOf(*LoadOrThrow(onnx_, kAsIs)), IsEmpty());
  }

  void ExpectUsersMeanEither() {
    EXPECT_THAT(LoadError(onnx_),
                AllOf(HasSubstr("StateMode::kCarry"), HasSubstr("StateMode::kNone")));
    EXPECT_THAT(StateOf(*LoadOrThrow(onnx_, kAsIs)), IsEmpty());
  }

  // For a model whose chunks hold a fixed number of steps.
  void ExpectCarriedChunksEqualOneRun(int64_t steps) {
    const auto model = LoadOrThrow(SequenceGru(steps), kCarry);
    const Tensor x = NoiseTensor({3 * steps, 1, kWidth});
    StreamState state = model->NewState();
    Tensors pieces;
    for (int64_t i = 0; i < 3; ++i) {
      pieces.push_back(RunOne(*model, {SliceTensor(x, 0, i * steps, steps)}, state)[0]);
    }
    EXPECT_EQ(JoinTensors(pieces, 0).bytes, RunOne(*LoadOrThrow(SequenceGru()), {x})[0].bytes);
  }

  OnnxBuilder onnx_;
};

TEST_F(StreamingTest, StackedLayers) {
  onnx_.Output(
      "y", AddDense(onnx_, AddLayer(onnx_, "RNN", AddLayer(onnx_, "LSTM", Gru(Sequence())).y).y));
  ExpectStreams();
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), ElementsAre("GRU_0/h", "LSTM_0/h", "LSTM_0/c", "RNN_0/h"));
  EXPECT_EQ(model->info().inputs[0].shape, Shape({kAnySize, 1, kWidth}));
  EXPECT_EQ(model->info().outputs[0].shape, Shape({kAnySize, 1, kWidth}));
}

TEST_F(StreamingTest, TimeIsWhatReachesTheCellWhateverItIsCalled) {
  const std::string x =
      onnx_.Input("x", {kAnySize, kWidth, kAnySize}, DataType::kFloat32, {"time", "batch"});
  const std::string y = Gru(onnx_.Node("Transpose", {x}, {{"perm", Sizes{2, 0, 1}}}));
  onnx_.Output("y", onnx_.Node("Transpose", {y}, {{"perm", Sizes{1, 2, 0}}}));
  ExpectStreams();
  const ModelInfo info = LoadOrThrow(onnx_)->info();
  EXPECT_EQ(info.inputs[0].time_axis, 2);
  EXPECT_EQ(info.inputs[0].batch_axis, 0);
}

TEST_F(StreamingTest, OneNameOnTwoAxesMeansNothing) {
  onnx_.Output("y",
               Gru(onnx_.Input("x", {kAnySize, kAnySize, kWidth}, DataType::kFloat32, {"N", "N"})));
  ExpectStreams();
}

TEST_F(StreamingTest, StartsFromTheFilesOwnInitialState) {
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  onnx_.Output("y", AddLayer(onnx_, "GRU", x, {.h = onnx_.Weights({1, 1, kWidth})}).y);
  ExpectStreams();
}

TEST_F(StreamingTest, CausalConvolutionsOnBothSides) {
  const std::string front = AddTimeConv(onnx_, Sequence(), {{"pads", Sizes{2, 0}}});
  onnx_.Output("y",
               AddTimeConv(onnx_, Gru(front), {{"pads", Sizes{16, 0}}, {"dilations", Sizes{8}}}));
  ExpectStreams();
}

TEST_F(StreamingTest, PaddingOnBothSidesWithTheEndCutOff) {
  const std::string padded = AddTimeConv(onnx_, Sequence(), {{"pads", Sizes{2, 2}}});
  onnx_.Output("y", Gru(onnx_.Node("Slice", {padded, onnx_.Ints({0}), onnx_.Ints({-2})})));
  ExpectStreams();
}

TEST_F(StreamingTest, TwoDimensionalConvolutionCarriesOnlyItsTimeAxis) {
  const std::string x = onnx_.Input("x", {1, 2, kAnySize, kWidth});
  const std::string conv =
      onnx_.Node("Conv", {x, onnx_.Weights({1, 2, 3, 3})}, {{"pads", Sizes{2, 1, 0, 1}}});
  onnx_.Output("y", Gru(onnx_.Node("Reshape", {conv, onnx_.Ints({-1, 1, kWidth})})));
  ExpectStreams();
  EXPECT_EQ(LoadOrThrow(onnx_)->info().state.size(), 2);
}

TEST_F(StreamingTest, LayerOverFrequencyIsNotCarried) {
  const std::string x = onnx_.Input("x", {kAnySize, 3, kWidth});
  const OnnxBuilder::Attributes swap = {{"perm", Sizes{1, 0, 2}}};
  const std::string bands =
      AddLayer(onnx_, "LSTM", onnx_.Node("Transpose", {x}, swap), {.direction = "bidirectional"}).y;
  onnx_.Output("y", Gru(onnx_.Node("Transpose", {bands}, swap)));
  ExpectStreams();
  EXPECT_THAT(StateOf(*LoadOrThrow(onnx_)), ElementsAre("GRU_0/h"));
}

TEST_F(StreamingTest, SeveralInputsWithAndWithoutTime) {
  const std::string sum = onnx_.Node("Add", {Sequence("x"), Sequence("z")});
  const std::string y = Gru(onnx_.Node("Add", {sum, onnx_.Input("speaker", {kAnySize, kWidth})}));
  onnx_.Output("y", onnx_.Node("Mul", {y, Sequence("gain")}));
  ExpectStreams();
  const auto model = LoadOrThrow(onnx_);
  Tensors inputs = model->ExampleInputs();
  inputs[1] = NoiseTensor({7, 1, kWidth});
  EXPECT_THAT(std::string(model->Prepare(ViewsOf(inputs)).status().message()),
              HasSubstr("input 'z' has 7 steps"));
}

TEST_F(StreamingTest, OtherFreeAxisIsUnsettledButComputedRightly) {
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  const std::string keys = onnx_.Input("keys", {kWidth, kAnySize});
  onnx_.Output("y", onnx_.Node("MatMul", {Gru(x), keys}));
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(model->info().unsettled_shape, HasSubstr("axis 1 of input 'keys'"));
  const Tensors inputs = {NoiseTensor({7, 1, kWidth}), NoiseTensor({kWidth, 9})};
  EXPECT_LT(RelativeError(RunInPieces(*model, inputs, {3, 4})[0],
                          RunOne(*LoadOrThrow(onnx_, kAsIs), inputs)[0]),
            1e-6);
}

TEST_F(StreamingTest, LastStateMayComeWithTheSequence) {
  const LayerNames lstm = AddLayer(onnx_, "LSTM", Sequence());
  onnx_.Output("y", lstm.y);
  onnx_.Output("hn", lstm.h);
  onnx_.Output("cn", lstm.c);
  ExpectStreams();
}

TEST_F(StreamingTest, RunningSum) {
  onnx_.Output("y", Gru(onnx_.Node("CumSum", {Sequence(), onnx_.Int(0)})));
  ExpectStreams();
}

TEST_F(StreamingTest, ZerosAsLongAsTheChunk) {
  const std::string level = AddDense(onnx_, Gru(Sequence()), kWidth, 1);
  const std::string zeros = onnx_.Node("ConstantOfShape", {onnx_.Node("Shape", {level})});
  onnx_.Output("y", onnx_.Node("Add", {level, zeros}));
  ExpectStreams();
}

TEST_F(StreamingTest, CellInAScan) {
  OnnxBuilder body = onnx_.Subgraph();
  const std::string h = body.Input("h", {1, kWidth});
  const std::string next = AddUnrolledGru(body, body.Input("step", {1, kWidth}), h);
  body.Output("next", next);
  body.Output("result", next);
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  onnx_.Output("y", onnx_.NodeWithOutputs(2, "Scan", {onnx_.Weights({1, kWidth}), x},
                                          {{"body", body}, {"num_scan_inputs", 1}})[1]);
  ExpectStreams();
}

TEST_F(StreamingTest, InputsAtDifferentRatesStreamOnceTheirLengthsAreGiven) {
  const std::string slow = Sequence("slow");
  const std::string thinned =
      AddTimeConv(onnx_, Sequence("fast"), {{"pads", Sizes{2, 0}}, {"strides", Sizes{3}}});
  const std::string both = onnx_.Node("Concat", {slow, thinned}, {{"axis", 2}});
  onnx_.Output("y", Gru(AddDense(onnx_, both, 2 * kWidth)));
  for (const ModelOptions& options : {ModelOptions(), kCarry}) {
    EXPECT_THAT(LoadError(onnx_, options),
                AllOf(HasSubstr("inputs 'slow' and 'fast'"), HasSubstr("ModelOptions::shapes")));
  }

  const auto model =
      LoadOrThrow(onnx_, {.shapes = {{"slow", {1, 1, kWidth}}, {"fast", {3, 1, kWidth}}}});
  const Tensors inputs = {NoiseTensor({5, 1, kWidth}), NoiseTensor({15, 1, kWidth}, 2)};
  StreamState state = model->NewState();
  Tensors pieces;
  for (int64_t i = 0; i < 5; ++i) {
    const Tensors chunk = {SliceTensor(inputs[0], 0, i, 1), SliceTensor(inputs[1], 0, 3 * i, 3)};
    pieces.push_back(RunOne(*model, chunk, state)[0]);
  }
  EXPECT_LT(RelativeError(JoinTensors(pieces, 0), RunOne(*LoadOrThrow(onnx_, kAsIs), inputs)[0]),
            1e-6);
}

TEST_F(StreamingTest, StrideMakesAGrain) {
  onnx_.Output("y",
               Gru(AddTimeConv(onnx_, Sequence(), {{"pads", Sizes{2, 0}}, {"strides", Sizes{3}}})));
  ExpectStreams({}, {3, 12, 6, 33});
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(model->info().state_summary, HasSubstr("multiple of 3"));
  EXPECT_THAT(
      std::string(model->Prepare(ViewsOf({NoiseTensor({4, 1, kWidth})})).status().message()),
      HasSubstr("input 'x' has 4 steps along axis 0; expected a multiple of 3"));
  EXPECT_TRUE(model->Prepare(ViewsOf(model->ExampleInputs())).ok());
}

TEST_F(StreamingTest, StrideBetweenLayersMakesAGrain) {
  const std::string fast = Gru(Sequence());
  onnx_.Output("y", Gru(AddTimeConv(onnx_, fast, {{"pads", Sizes{2, 0}}, {"strides", Sizes{3}}})));
  ExpectStreams({}, {3, 12, 6, 33});
}

class StridedPoolTest : public StreamingTest {
 protected:
  // Over [batch,1,steps,2*kWidth], with windows that leave kWidth features.
  void Build(int64_t steps) {
    const std::string x = onnx_.Input("x", {1, 1, kAnySize, 2 * kWidth});
    const std::string slow =
        onnx_.Node("Conv", {x, onnx_.Weights({1, 1, 2, 1})}, {{"strides", Sizes{2, 1}}});
    const std::string pooled = onnx_.Node(
        "MaxPool", {slow}, {{"kernel_shape", Sizes{steps, 2}}, {"strides", Sizes{steps, 2}}});
    onnx_.Output("y", Gru(onnx_.Node("Reshape", {pooled, onnx_.Ints({-1, 1, kWidth})})));
  }
};

TEST_F(StridedPoolTest, OverFeaturesStreams) {
  Build(1);
  ExpectStreams({}, {2, 12, 6});
}

TEST_F(StridedPoolTest, OverTimeStreamsByWholeStrides) {
  Build(2);
  ExpectStreams({}, {4, 12, 8});
}

TEST_F(StreamingTest, StackedFramesMakeAGrain) {
  const std::string x = onnx_.Input("x", {kAnySize, kWidth});
  const std::string stacked = onnx_.Node("Reshape", {x, onnx_.Ints({-1, 1, 3 * kWidth})});
  onnx_.Output("y", Gru(AddDense(onnx_, stacked, 3 * kWidth)));
  ExpectStreams({}, {3, 12, 6});
}

TEST_F(StreamingTest, FramesCutFromSamplesMakeAGrain) {
  const std::string samples = onnx_.Input("x", {kAnySize});
  onnx_.Output("y", Gru(onnx_.Node("Reshape", {samples, onnx_.Ints({-1, 1, kWidth})})));
  ExpectStreams({}, {4, 12, 8, 40});
}

TEST_F(StreamingTest, FixingTheLengthStillStreams) {
  const auto model = LoadOrThrow(SequenceGru(), {.shapes = {{"x", {700, 1, kWidth}}}});
  const Tensor x = NoiseTensor({1400, 1, kWidth});
  EXPECT_EQ(RunInPieces(*model, {x}, {700, 700})[0].bytes,
            RunOne(*LoadOrThrow(SequenceGru()), {x})[0].bytes);
  EXPECT_EQ(model->info().outputs[0].shape, Shape({700, 1, kWidth}));
}

TEST_F(StreamingTest, FixedBlockIsTheUsersChoice) {
  onnx_ = SequenceGru(5);
  ExpectUsersMeanEither();
  ExpectCarriedChunksEqualOneRun(5);
}

TEST_F(StreamingTest, WindowOfOneStepCellsStandsAlone) {
  const auto steps = onnx_.NodeWithOutputs(2, "Split", {Sequence("x", 2)});
  onnx_.Output("y", AddLayer(onnx_, "GRU", steps[1], {.h = AddLayer(onnx_, "GRU", steps[0]).h}).y);
  ExpectStandsAlone("fixed window");
}

TEST_F(StreamingTest, TracedLengthIsABlockThoughOneStepBroadcasts) {
  const std::string y = onnx_.Node("Mul", {Gru(Sequence()), onnx_.Weights({7, 1, 1})});
  onnx_.Output("y", onnx_.Node("Reshape", {y, onnx_.Ints({7, -1})}));
  EXPECT_THAT(LoadError(onnx_), HasSubstr("fixed block"));
  EXPECT_EQ(LoadOrThrow(onnx_, kCarry)->info().inputs[0].shape, Shape({7, 1, kWidth}));
}

TEST_F(StreamingTest, ModelWithNothingAlongTimeStandsAlone) {
  onnx_.Output("y", AddDense(onnx_, Sequence()));
  ExpectStandsAlone("nothing in the model depends on earlier steps");
  EXPECT_THAT(LoadError(onnx_, kCarry), HasSubstr("nothing in the model depends on earlier steps"));
}

TEST_F(StreamingTest, BidirectionalLooksAhead) {
  onnx_.Output("y", AddLayer(onnx_, "LSTM", Gru(Sequence()), {.direction = "bidirectional"}).y);
  ExpectStandsAlone("'LSTM_0' looks ahead");
  EXPECT_THAT(LoadError(onnx_, kCarry), HasSubstr("StateMode::kCarry` cannot"));
  EXPECT_EQ(RunOne(*LoadOrThrow(onnx_), {NoiseTensor({6, 3, kWidth})})[0].shape,
            Shape({6, 3, kWidth}));
}

TEST_F(StreamingTest, BidirectionalWindowCannotBeCarried) {
  onnx_.Output("y", AddLayer(onnx_, "GRU", Sequence("x", 5), {.direction = "bidirectional"}).y);
  EXPECT_THAT(LoadError(onnx_, kCarry), HasSubstr("'GRU_0' looks ahead"));
}

TEST_F(StreamingTest, CentredConvolutionLooksAhead) {
  onnx_.Output("y", Gru(AddTimeConv(onnx_, Sequence(), {{"pads", Sizes{1, 1}}})));
  ExpectLooksAhead("Conv_0");
}

TEST_F(StreamingTest, FarLookAheadIsSeen) {
  onnx_.Output("y", AddTimeConv(onnx_, Gru(Sequence()),
                                {{"pads", Sizes{40, 40}}, {"dilations", Sizes{40}}}));
  ExpectLooksAhead("Conv_0");
}

TEST_F(StreamingTest, UnpaddedConvolutionLooksAhead) {
  onnx_.Output("y", Gru(AddTimeConv(onnx_, Sequence(), {})));
  ExpectLooksAhead("Conv_0");
}

TEST_F(StreamingTest, NormalisingOverTimeLooksAhead) {
  onnx_.Output("y", Gru(onnx_.Node("Softmax", {Sequence()}, {{"axis", 0}})));
  ExpectLooksAhead("Softmax_0");
}

TEST_F(StreamingTest, PoolingOverTimeLooksAheadUnlessItsOutputIsDropped) {
  const std::string y = Gru(Sequence());
  onnx_.Output("y", y);
  onnx_.Output("mean", onnx_.Node("ReduceMean", {y}, {{"axes", Sizes{0}}}));
  ExpectLooksAhead("ReduceMean_0");
  ExpectStreams({.outputs = {"y"}});
}

TEST_F(StreamingTest, PoolingOverAFixedWindowCannotBeCarried) {
  onnx_.Output("y", onnx_.Node("ReduceMax", {Gru(Sequence("x", 5))}, {{"axes", Sizes{0}}}));
  EXPECT_THAT(LoadError(onnx_, kCarry), HasSubstr("'ReduceMax_0' looks ahead"));
}

TEST_F(StreamingTest, PoolingCannotBeCarriedWhereTheGraphFixesTheWindow) {
  const std::string x =
      onnx_.Node("Reshape", {onnx_.Input("x", {5, kWidth}), onnx_.Ints({5, 1, kWidth})});
  const std::string y = Gru(x);
  onnx_.Output("y", y);
  onnx_.Output("last", LastStep(y));
  onnx_.Output("peak", onnx_.Node("ReduceMax", {y}, {{"axes", Sizes{0}}}));
  EXPECT_THAT(LoadError(onnx_, kCarry), HasSubstr("ReduceMax_0"));
  EXPECT_THAT(
      StateOf(*LoadOrThrow(onnx_, {.state_mode = StateMode::kCarry, .outputs = {"y", "last"}})),
      ElementsAre("GRU_0/h"));
}

TEST_F(StreamingTest, OneStepACallIsTheUsersChoice) {
  onnx_ = SequenceGru(1);
  ExpectUsersMeanEither();
  ExpectCarriedChunksEqualOneRun(1);
}

TEST_F(StreamingTest, OneStepStartsWhereTheUserSays) {
  const std::string x = onnx_.Input("x", {1, 1, kWidth});
  onnx_.Output("y", AddLayer(onnx_, "GRU", x, {.h = onnx_.Floats({1, 1, kWidth}, {1, 2, 3, 4})}).y);
  for (const ModelOptions& options : {ModelOptions(), kCarry}) {
    EXPECT_THAT(LoadError(onnx_, options),
                AllOf(HasSubstr("HiddenStart::kFile"), HasSubstr("HiddenStart::kZero")));
  }
  const auto start = [&](ModelOptions options) {
    options.state_mode = StateMode::kCarry;
    return LoadOrThrow(onnx_, options)->NewState();
  };
  EXPECT_THAT(start({.hidden_start = HiddenStart::kZero}), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(start({.hidden_start = HiddenStart::kFile}), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(start({.initial = {{"GRU_0/h", "7"}}}), ElementsAre(7, 7, 7, 7));
}

TEST_F(StreamingTest, OnlyTheLastStepIsTheUsersChoice) {
  onnx_.Output("y", AddDense(onnx_, LastStep(Gru(Sequence()))));
  ExpectUsersMeanEither();
  ExpectStreams(kCarry);
}

TEST_F(StreamingTest, PositionsCannotBeCarried) {
  const std::string x = Sequence();
  const std::string steps = onnx_.Node("Shape", {x}, {{"end", 1}});
  const std::string positions =
      onnx_.Node("Slice", {onnx_.Weights({64, 1, kWidth}), onnx_.Ints({0}), steps});
  onnx_.Output("y", Gru(onnx_.Node("Add", {x, positions})));
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr("'Add_0'"), HasSubstr("StateMode::kNone")));
  EXPECT_THAT(LoadError(onnx_, kCarry), HasSubstr("'Add_0'"));
}

TEST_F(StreamingTest, KeepingOnlyTheLastStepsCannotBeCarried) {
  onnx_.Output(
      "y", Gru(onnx_.Node("Slice", {Sequence(), onnx_.Ints({-100000}), onnx_.Ints({INT64_MAX})})));
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr("'Slice_0'"), HasSubstr("StateMode::kNone")));
}

TEST_F(StreamingTest, PaddingWithTheEdgeCannotBeCarried) {
  const std::string padded =
      onnx_.Node("Pad", {Sequence(), onnx_.Ints({2, 0, 0, 0, 0, 0})}, {{"mode", "edge"}});
  onnx_.Output("y", Gru(AddTimeConv(onnx_, padded, {})));
  EXPECT_THAT(LoadError(onnx_),
              AllOf(HasSubstr("cannot be carried"), HasSubstr("StateMode::kNone")));
}

TEST_F(StreamingTest, InitialStateWithNoOutputMustBePinned) {
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  onnx_.Output("y", AddLayer(onnx_, "GRU", x, {.h = onnx_.Input("h0", {1, 1, kWidth})}).y);
  EXPECT_THAT(LoadError(onnx_),
              AllOf(HasSubstr(R"(pinned["h0"] = "0")"), HasSubstr("StateMode::kNone")));
  ExpectStreams({.pinned = {{"h0", "0.5"}}});
}

TEST_F(StreamingTest, SequenceLengthsAreTheUsersChoice) {
  const std::string x = Sequence();
  onnx_.Output(
      "y",
      AddLayer(onnx_, "GRU", x, {.lengths = onnx_.Input("n", {kAnySize}, DataType::kInt32)}).y);
  ExpectUsersMeanEither();

  const auto model = LoadOrThrow(onnx_, kCarry);
  const auto length = [](float n) { return MakeTensor({1}, {n}, DataType::kInt32); };
  const Tensor whole = NoiseTensor({5, 1, kWidth});
  StreamState state = model->NewState();
  RunOne(*model, {whole, length(2)}, state);
  RunOne(*model, {whole, length(0)}, state);
  EXPECT_EQ(RunOne(*model, {SliceTensor(whole, 0, 2, 3), length(3)}, state)[0].bytes,
            SliceTensor(RunOne(*model, {whole, length(5)})[0], 0, 2, 3).bytes);
}

}  // namespace
}  // namespace runnel
