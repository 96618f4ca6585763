// Which inputs and outputs are state. Names say nothing here unless a test is about names.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class StatePairsTest : public testing::Test {
 protected:
  std::string Row(const char* name) { return onnx_.Input(name, {1, kWidth}); }
  std::string Step(const char* name) { return onnx_.Input(name, {1, 1, kWidth}); }
  // Data of another shape than any state, brought to the cell's.
  std::string Features() { return AddDense(onnx_, onnx_.Input("x", {1, 3}), 3); }
  std::vector<std::string> Found(const ModelOptions& options = {}) {
    return StateOf(*LoadOrThrow(onnx_, options));
  }

  OnnxBuilder onnx_;
};

TEST_F(StatePairsTest, FollowsDataflowAndNotOrder) {
  const LayerNames lstm = AddLayer(onnx_, "LSTM", Step("x"), {.h = Step("a"), .c = Step("b")});
  onnx_.Output("p", lstm.c);
  onnx_.Output("y", AddDense(onnx_, lstm.y));
  onnx_.Output("q", lstm.h);
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), ElementsAre("q=a", "p=b"));
  EXPECT_THAT(model->info().state[0].reason, HasSubstr("LSTM_0"));
  ASSERT_EQ(model->info().inputs.size(), 1);
  ASSERT_EQ(model->info().outputs.size(), 1);
  EXPECT_EQ(model->info().outputs[0].name, "y");
}

TEST_F(StatePairsTest, DataflowOutranksMisleadingNames) {
  const LayerNames lstm = AddLayer(onnx_, "LSTM", Step("x"), {.h = Step("h"), .c = Step("c")});
  onnx_.Output("y", AddDense(onnx_, lstm.y));
  onnx_.Output("hn", lstm.c);
  onnx_.Output("cn", lstm.h);
  EXPECT_THAT(Found(), ElementsAre("cn=h", "hn=c"));
}

TEST_F(StatePairsTest, CarriesWhatFeedingBackByHandGives) {
  const std::string data = Step("x");
  const LayerNames gru = AddLayer(onnx_, "GRU", data, {.h = Step("a")});
  onnx_.Output("y", AddDense(onnx_, gru.y));
  onnx_.Output("p", gru.h);
  const auto carried = LoadOrThrow(onnx_);
  const auto plain = LoadOrThrow(onnx_, kAsIs);
  StreamState state = carried->NewState();
  Tensor fed = MakeTensor({1, 1, kWidth}, {0, 0, 0, 0});
  for (uint32_t step = 0; step < 3; ++step) {
    const Tensor x = NoiseTensor({1, 1, kWidth}, step);
    const Tensors expected = RunOne(*plain, {x, fed});
    EXPECT_EQ(RunOne(*carried, {x}, state)[0].bytes, expected[0].bytes);
    fed = expected[1];
  }
  EXPECT_EQ(state, FloatsIn(fed));
}

class StackedStateTest : public StatePairsTest {
 protected:
  void Build(bool swapped) {
    const auto halves = onnx_.NodeWithOutputs(2, "Split", {onnx_.Input("a", {2, 1, kWidth})});
    const LayerNames lstm = AddLayer(onnx_, "LSTM", Step("x"), {.h = halves[0], .c = halves[1]});
    onnx_.Output("y", lstm.y);
    onnx_.Output("p", onnx_.Node("Concat", {swapped ? lstm.c : lstm.h, swapped ? lstm.h : lstm.c},
                                 {{"axis", 0}}));
  }
};

TEST_F(StackedStateTest, IsOnePair) {
  Build(/*swapped=*/false);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StackedStateTest, LandingOnOtherElementsIsRefusedUntilNamed) {
  Build(/*swapped=*/true);
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr(R"({"p", "a"})"), HasSubstr("StateMode::kNone")));
  EXPECT_THAT(Found({.state_pairs = {{"p", "a"}}}), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, HidesOnlyOneOfTwoOutputsWithTheNewState) {
  const LayerNames gru = AddLayer(onnx_, "GRU", Step("x"), {.h = Step("a")});
  onnx_.Output("y", gru.y);
  onnx_.Output("p", gru.h);
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), ElementsAre("p=a"));
  EXPECT_EQ(model->info().outputs[0].name, "y");
}

TEST_F(StatePairsTest, SequenceIsNotStateThoughItsOneStepIs) {
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  const LayerNames gru = AddLayer(onnx_, "GRU", x, {.h = Step("a")});
  onnx_.Output("p", gru.h);
  onnx_.Output("y", gru.y);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, TwoStepsOfOutputAreNotTheStateOfTwoLayers) {
  for (const int64_t steps : {kAnySize, int64_t{2}}) {
    onnx_ = OnnxBuilder();
    const std::string x = onnx_.Input("x", {steps, 1, kWidth});
    const auto starts = onnx_.NodeWithOutputs(2, "Split", {onnx_.Input("a", {2, 1, kWidth})});
    const LayerNames lower = AddLayer(onnx_, "GRU", x, {.h = starts[0]});
    const LayerNames upper = AddLayer(onnx_, "GRU", lower.y, {.h = starts[1]});
    onnx_.Output("p", onnx_.Node("Concat", {lower.h, upper.h}, {{"axis", 0}}));
    onnx_.Output("y", upper.y);
    EXPECT_THAT(Found(), ElementsAre("p=a"));
  }
}

TEST_F(StatePairsTest, ResidualOutputIsNotState) {
  const std::string audio = Row("audio");
  const std::string h = AddUnrolledGru(onnx_, onnx_.Node("Mul", {audio, Row("knobs")}), Row("a"));
  onnx_.Output("y", onnx_.Node("Add", {audio, AddDense(onnx_, h)}));
  onnx_.Output("p", h);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, SeesThroughAnEpisodeMaskAndHalfPrecision) {
  const std::string wide =
      onnx_.Node("Cast", {onnx_.Input("a", {1, 1, kWidth}, DataType::kFloat16)}, {{"to", 1}});
  const std::string masked = onnx_.Node("Mul", {wide, onnx_.Input("alive", {1})});
  const LayerNames gru = AddLayer(onnx_, "GRU", Step("x"), {.h = masked});
  onnx_.Output("y", AddDense(onnx_, gru.y));
  onnx_.Output("p", onnx_.Node("Cast", {gru.h}, {{"to", 10}}));
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, SeesThroughSequenceLengths) {
  const std::string x = onnx_.Input("x", {3, 1, kWidth});
  const LayerNames gru = AddLayer(
      onnx_, "GRU", x, {.h = Step("a"), .lengths = onnx_.Input("n", {1}, DataType::kInt32)});
  onnx_.Output("y", gru.y);
  onnx_.Output("p", gru.h);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, FollowsStateThroughAChainOfCells) {
  const std::string x = Step("x");
  const LayerNames first = AddLayer(onnx_, "RNN", x, {.h = Step("a")});
  const LayerNames second = AddLayer(onnx_, "RNN", x, {.h = first.h});
  onnx_.Output("y", AddDense(onnx_, second.y, kWidth, 1));
  onnx_.Output("p", second.h);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, FindsAnUnrolledGruWhoseDataHasItsShape) {
  const std::string h = AddUnrolledGru(onnx_, Row("x"), Row("a"));
  onnx_.Output("y", AddDense(onnx_, h));
  onnx_.Output("p", h);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(StatePairsTest, FindsStackedUnrolledLstms) {
  const LayerNames lower = AddUnrolledLstm(onnx_, Features(), Row("a"), Row("b"));
  const LayerNames upper = AddUnrolledLstm(onnx_, lower.h, Row("d"), Row("e"));
  onnx_.Output("y", AddDense(onnx_, upper.h));
  onnx_.Output("p", upper.c);
  onnx_.Output("q", lower.h);
  onnx_.Output("r", upper.h);
  onnx_.Output("s", lower.c);
  EXPECT_THAT(Found(), testing::UnorderedElementsAre("q=a", "s=b", "r=d", "p=e"));
}

TEST_F(StatePairsTest, FindsAProjectedUnrolledLstm) {
  const LayerNames lstm = AddUnrolledLstm(onnx_, Features(), Row("a"), Row("b"));
  onnx_.Output("p", AddDense(onnx_, lstm.h));
  onnx_.Output("q", lstm.c);
  EXPECT_THAT(Found(), testing::UnorderedElementsAre("p=a", "q=b"));
}

TEST_F(StatePairsTest, BareCellReturnsItsState) {
  onnx_.Output("p",
               onnx_.Node("Tanh", {onnx_.Node("Add", {Features(), AddDense(onnx_, Row("a"))})}));
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), ElementsAre("p=a"));
  StreamState state = model->NewState();
  EXPECT_EQ(FloatsIn(RunOne(*model, {NoiseTensor({1, 3})}, state)[0]), state);
}

TEST_F(StatePairsTest, TwoInputsThatCouldBeStateAreListed) {
  const std::string sum = onnx_.Node("Add", {AddDense(onnx_, Row("a")), AddDense(onnx_, Row("b"))});
  onnx_.Output("p", onnx_.Node("Tanh", {sum}));
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr(R"({"p", "a"})"), HasSubstr(R"({"p", "b"})")));
  EXPECT_THAT(Found({.state_pairs = {{"p", "b"}}}), ElementsAre("p=b"));
}

TEST_F(StatePairsTest, ANameSettlesWhichOfTwoInputsIsState) {
  const std::string sum =
      onnx_.Node("Add", {AddDense(onnx_, Row("x")), AddDense(onnx_, Row("hidden"))});
  onnx_.Output("p", onnx_.Node("Tanh", {sum}));
  EXPECT_THAT(Found(), ElementsAre("p=hidden"));
}

TEST_F(StatePairsTest, DenoisersMaskedOutputIsNotState) {
  const std::string wav = Row("wav_in");
  const std::string h = AddUnrolledGru(onnx_, onnx_.Node("Add", {wav, Row("far_in")}), Row("a"));
  onnx_.Output("wav_out", onnx_.Node("Mul", {wav, onnx_.Node("Sigmoid", {AddDense(onnx_, h)})}));
  onnx_.Output("p", h);
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

// Its last layer has the form of a cell whose state is the microphone's signal.
class EchoCancellerTest : public StatePairsTest {
 protected:
  EchoCancellerTest() { onnx_.Output("p", h_); }

  std::string Blend() {
    const std::string gate = onnx_.Node("Sigmoid", {AddDense(onnx_, h_)});
    return onnx_.Node("Add", {onnx_.Node("Mul", {gate, mic_}), AddDense(onnx_, h_)});
  }
  std::string Dense() {
    return onnx_.Node("Tanh", {onnx_.Node("Add", {AddDense(onnx_, mic_), AddDense(onnx_, h_)})});
  }

  const std::string mic_ = Row("mic");
  const std::string h_ = AddUnrolledGru(onnx_, onnx_.Node("Add", {mic_, Features()}), Row("a"));
};

TEST_F(EchoCancellerTest, BlendIsNotState) {
  onnx_.Output("y", Blend());
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(EchoCancellerTest, DenseLayerIsNotState) {
  onnx_.Output("y", Dense());
  EXPECT_THAT(Found(), ElementsAre("p=a"));
}

TEST_F(EchoCancellerTest, BesideAnotherOutputItIsLeftToTheUser) {
  onnx_.Output("y", Dense());
  onnx_.Output("level", AddDense(onnx_, h_, kWidth, 1));
  EXPECT_THAT(LoadError(onnx_), HasSubstr(R"({"y", "mic"})"));
}

TEST_F(StatePairsTest, HighwayLayerIsNotState) {
  const std::string x = Row("x");
  const std::string highway = AddUnrolledGru(onnx_, x, x);
  onnx_.Output("y", highway);
  onnx_.Output("cache_out", highway);
  onnx_.Output("z", AddDense(onnx_, Row("cache_in"), kWidth, 1));
  EXPECT_THAT(Found(), ElementsAre("cache_out=cache_in"));
}

TEST_F(StatePairsTest, AnObservationCalledStateIsData) {
  const std::string h = AddUnrolledGru(onnx_, Row("state"), Row("h"));
  onnx_.Output("action", AddDense(onnx_, h));
  onnx_.Output("hn", h);
  EXPECT_THAT(Found(), ElementsAre("hn=h"));
}

class SlidingBufferTest : public StatePairsTest {
 protected:
  void Build(const char* input, const char* output, int64_t dropped = 1) {
    const std::string joined =
        onnx_.Node("Concat", {Row(input), onnx_.Input("x", {1, 1})}, {{"axis", 1}});
    onnx_.Output("y", AddDense(onnx_, joined, kWidth + 1, 1));
    onnx_.Output(output, onnx_.Node("Slice", {joined, onnx_.Ints({dropped}), onnx_.Ints({99}),
                                              onnx_.Ints({1})}));
  }
};

TEST_F(SlidingBufferTest, IsStateByItsNames) {
  Build("cache_in_0", "cache_out_0");
  EXPECT_THAT(Found(), ElementsAre("cache_out_0=cache_in_0"));
}

TEST_F(SlidingBufferTest, WithoutThemEachOfThreeFlagsSettlesIt) {
  Build("a", "p");
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr(R"({"p", "a"})"), HasSubstr("shifted")));
  EXPECT_THAT(Found({.state_pairs = {{"p", "a"}}}), ElementsAre("p=a"));
  EXPECT_THAT(Found({.outputs = {"y", "p"}}), IsEmpty());
  EXPECT_THAT(Found(kAsIs), IsEmpty());
}

TEST_F(SlidingBufferTest, StateNamesThatDoNotMatchAreRefused) {
  Build("left_cache", "right_cache");
  EXPECT_THAT(LoadError(onnx_), HasSubstr(R"({"right_cache", "left_cache"})"));
}

TEST_F(SlidingBufferTest, ACacheThatGrowsIsRefused) {
  Build("cache", "new_cache", /*dropped=*/0);
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr("a cache that grows"), HasSubstr("[1,5]"),
                                      Not(HasSubstr("ModelOptions::shapes")), Not(HasSubstr("="))));
  EXPECT_THAT(LoadError(onnx_, {.state_pairs = {{"new_cache", "cache"}}}),
              HasSubstr("does not fit"));
}

TEST_F(StatePairsTest, NamedPairAddsToThoseFound) {
  const std::string h = AddUnrolledGru(onnx_, Features(), Row("a"));
  const std::string total =
      onnx_.Node("Add", {onnx_.Input("b", {1, 2}), AddDense(onnx_, h, kWidth, 2)});
  onnx_.Output("y", AddDense(onnx_, total, 2, 1));
  onnx_.Output("p", h);
  onnx_.Output("q", total);
  EXPECT_THAT(LoadError(onnx_), HasSubstr(R"({"q", "b"})"));
  EXPECT_THAT(Found({.state_pairs = {{"q", "b"}}}), ElementsAre("p=a", "q=b"));
}

TEST_F(StatePairsTest, UnderStateNoneStateIsOrdinaryAtAnyBatchSize) {
  const std::string x = onnx_.Input("x", {1, kAnySize, kWidth});
  const LayerNames gru = AddLayer(onnx_, "GRU", x, {.h = onnx_.Input("h", {1, kAnySize, kWidth})});
  onnx_.Output("y", AddDense(onnx_, gru.y));
  onnx_.Output("hn", gru.h);
  const auto plain = LoadOrThrow(onnx_, kAsIs);
  EXPECT_EQ(RunOne(*plain, {NoiseTensor({1, 5, kWidth}), NoiseTensor({1, 5, kWidth})})[1].shape,
            Shape({1, 5, kWidth}));

  const ModelInfo carried = LoadOrThrow(onnx_)->info();
  EXPECT_EQ(carried.state[0].shape, Shape({1, 1, kWidth}));
  EXPECT_EQ(carried.inputs[0].shape, Shape({1, 1, kWidth}));
  EXPECT_EQ(carried.inputs[0].batch_axis, 1);
  EXPECT_EQ(carried.outputs[0].batch_axis, 1);
  EXPECT_EQ(carried.unsettled_shape, "");
}

TEST_F(StatePairsTest, StateThatIsHalfExposedIsTheUsersChoice) {
  const LayerNames exposed = AddLayer(onnx_, "GRU", Step("x"), {.h = Step("a")});
  onnx_.Output("y", AddLayer(onnx_, "RNN", exposed.y).y);
  onnx_.Output("p", exposed.h);
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr("'RNN_0'"), HasSubstr("StateMode::kCarry"),
                                      HasSubstr("StateMode::kOnly")));
  EXPECT_THAT(Found({.state_mode = StateMode::kOnly}), ElementsAre("p=a"));
  EXPECT_THAT(Found({.state_mode = StateMode::kCarry}), ElementsAre("p=a", "RNN_0/h"));
}

// Each state is the sum of the data and what the state before it was.
class ChainTest : public StatePairsTest {
 protected:
  void Build(const OnnxBuilder::Names& inputs, const OnnxBuilder::Names& outputs) {
    const std::string x = onnx_.Input(inputs[0], {1, kWidth});
    OnnxBuilder::Names sums;
    for (size_t i = 1; i < inputs.size(); ++i) {
      sums.push_back(onnx_.Node("Add", {onnx_.Input(inputs[i], {1, kWidth}), AddDense(onnx_, x)}));
    }
    onnx_.Output(outputs[0], onnx_.Node("Add", {x, AddDense(onnx_, onnx_.Node("Sum", sums))}));
    for (size_t i = 1; i < outputs.size(); ++i) onnx_.Output(outputs[i], sums[i - 1]);
  }
};

TEST_F(ChainTest, NamesThatAreAlikePairUpIfDataRemains) {
  Build({"x", "aa", "past_key", "n"}, {"y", "aa_out", "present_key", "new_n"});
  EXPECT_THAT(Found(), ElementsAre("aa_out=aa", "present_key=past_key", "new_n=n"));
  EXPECT_THAT(Found({.outputs = {"y", "new_n"}}), ElementsAre("aa_out=aa", "present_key=past_key"));
}

TEST_F(ChainTest, DenoisersSignalStaysData) {
  Build({"wav_in", "cache_in"}, {"wav_out", "cache_out"});
  EXPECT_THAT(Found(), ElementsAre("cache_out=cache_in"));
}

TEST_F(ChainTest, WithEveryNameAlikeTheUserSaysWhichIsData) {
  Build({"wav_in", "level_in"}, {"wav_out", "level_out"});
  EXPECT_THAT(LoadError(onnx_), HasSubstr(R"({"level_out", "level_in"})"));
  EXPECT_THAT(Found({.state_pairs = {{"level_out", "level_in"}}}),
              ElementsAre("level_out=level_in"));
}

TEST_F(ChainTest, TheOnlyDataIsNoCandidate) {
  Build({"x", "left_cache"}, {"y", "right_cache"});
  EXPECT_THAT(LoadError(onnx_),
              AllOf(HasSubstr(R"({"right_cache", "left_cache"})"), Not(HasSubstr(R"("x"})"))));
}

TEST_F(ChainTest, ManyCandidatesAreCountedAndCanBePairedInOrder) {
  OnnxBuilder::Names inputs;
  OnnxBuilder::Names outputs;
  for (int i = 0; i <= 40; ++i) {
    inputs.push_back("input_" + std::to_string(i));
    outputs.push_back("output_" + std::to_string(i));
  }
  Build(inputs, outputs);
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr("and 9 more"), HasSubstr("pairs_in_order")));
  const std::vector<std::string> found = Found({.pairs_in_order = true});
  ASSERT_EQ(found.size(), 40);
  EXPECT_EQ(found.front(), "output_1=input_1");
  EXPECT_EQ(found.back(), "output_40=input_40");
}

TEST_F(StatePairsTest, SeveralInputsComeBackStackedInOneOutput) {
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  const LayerNames lower = AddLayer(onnx_, "LSTM", x, {.h = Step("a"), .c = Step("b")});
  const LayerNames upper = AddLayer(onnx_, "LSTM", lower.y, {.h = Step("d"), .c = Step("e")});
  onnx_.Output("y", upper.y);
  onnx_.Output("p", onnx_.Node("Concat", {lower.h, upper.h, lower.c, upper.c}, {{"axis", 0}}));
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), testing::UnorderedElementsAre("p=a", "p=b", "p=d", "p=e"));
  EXPECT_EQ(model->info().outputs.size(), 1);
  EXPECT_EQ(Found({.state_pairs = {{"p", "b"}}}).size(), 4);

  Tensors whole(5, MakeTensor({1, 1, kWidth}, {0, 0, 0, 0}));
  whole[0] = NoiseTensor({7, 1, kWidth});
  EXPECT_LT(RelativeError(RunInPieces(*model, {whole[0]}, {2, 1, 4})[0],
                          RunOne(*LoadOrThrow(onnx_, kAsIs), whole)[0]),
            1e-6);
}

TEST_F(StatePairsTest, AnswerThatRepeatsStackedStateIsStillReturned) {
  const LayerNames lower = AddLayer(onnx_, "LSTM", Step("x"), {.h = Step("a"), .c = Step("b")});
  const LayerNames upper = AddLayer(onnx_, "GRU", lower.y, {.h = Step("d")});
  onnx_.Output("y", upper.h);
  onnx_.Output("p", onnx_.Node("Concat", {lower.h, lower.c, upper.h}, {{"axis", 0}}));
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), testing::UnorderedElementsAre("p=a", "p=b", "p=d"));
  EXPECT_EQ(model->info().outputs.at(0).name, "y");
}

TEST_F(StatePairsTest, StabiliserIsNoPlainCell) {
  const std::string sum = onnx_.Node("Add", {AddDense(onnx_, Row("x")), AddDense(onnx_, Row("h"))});
  const std::string peak = onnx_.Node("Max", {onnx_.Node("Add", {sum, Row("m")}), sum});
  onnx_.Output("y", AddDense(onnx_, peak, kWidth, 1));
  onnx_.Output("h_out", onnx_.Node("Exp", {onnx_.Node("Sub", {sum, peak})}));
  onnx_.Output("m_out", peak);
  EXPECT_THAT(Found(), ElementsAre("h_out=h", "m_out=m"));
}

TEST_F(StatePairsTest, AverageWithAnInitializerIsACandidateAsAnyOther) {
  const std::string start = onnx_.Floats({1, kWidth}, {1, 1, 1, 1});
  const std::string total = onnx_.Node("Add", {onnx_.Input(start, {1, kWidth}), Row("x")});
  onnx_.Output("y", AddDense(onnx_, total, kWidth, 1));
  onnx_.Output("p", total);
  EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr(R"({"p", ")" + start), Not(HasSubstr(R"("x"})"))));
}

TEST_F(StatePairsTest, UnrolledStateComesBackJoinedOnItsLastAxis) {
  const LayerNames lstm = AddUnrolledLstm(onnx_, Features(), Row("a"), Row("b"));
  onnx_.Output("y", AddDense(onnx_, lstm.h, kWidth, 1));
  onnx_.Output("p", onnx_.Node("Concat", {lstm.h, lstm.c}, {{"axis", 1}}));
  EXPECT_THAT(Found(), testing::UnorderedElementsAre("p=a", "p=b"));
}

TEST_F(StatePairsTest, FreeAxesOfStateTakeTheSizeOfItsOutput) {
  const std::string x = onnx_.Input("x", {1, 2, kAnySize, kAnySize});
  const std::string features =
      onnx_.Node("Conv", {x, onnx_.Weights({3, 2, 3, 3})}, {{"pads", Sizes{1, 1, 1, 1}}});
  const std::string next = onnx_.Node("Add", {onnx_.Input("r1i", Shape(4, kAnySize)), features});
  onnx_.Output("y", onnx_.Node("Conv", {next, onnx_.Weights({1, 3, 1, 1})}));
  onnx_.Output("r1o", next);
  EXPECT_THAT(LoadOrThrow(onnx_)->info().unsettled_shape,
              HasSubstr(R"(shapes["x"] = {1,2,SIZE,SIZE)"));
  const Shape frame = {1, 2, 6, 9};
  for (const ModelOptions& options :
       {ModelOptions{.example_shapes = {{"x", frame}}},
        ModelOptions{.shapes = {{"x", frame}, {"r1i", {1, 1, 1, 1}}}}}) {
    EXPECT_EQ(LoadOrThrow(onnx_, options)->info().state.at(0).shape, Shape({1, 3, 6, 9}));
  }
}

TEST_F(StatePairsTest, CachesThatGrowTogetherUpToABoundTakeThatSize) {
  const std::string x = Row("x");
  OnnxBuilder::Names joined;
  for (const std::string name : {"key", "value"}) {
    joined.push_back(
        onnx_.Node("Concat", {onnx_.Input("past_" + name, {kAnySize, kWidth}), x}, {{"axis", 0}}));
    onnx_.Output("present_" + name,
                 onnx_.Node("Slice", {joined.back(), onnx_.Ints({-9}), onnx_.Ints({INT64_MAX})}));
  }
  onnx_.Output("y", onnx_.Node("ReduceSum", {onnx_.Node("Mul", joined), onnx_.Ints({0})}));
  EXPECT_EQ(LoadOrThrow(onnx_)->info().state.at(1).shape, Shape({9, kWidth}));
}

TEST_F(StatePairsTest, InputWithAnInitializerIsStateOrCanBeSet) {
  const std::string gain = onnx_.Floats({1}, {2});
  const std::string start = onnx_.Floats({1, 1, kWidth}, {1, 2, 3, 4});
  onnx_.Input(gain, {1});
  onnx_.Input(start, {1, 1, kWidth});
  const LayerNames gru = AddLayer(onnx_, "GRU", Step("x"), {.h = start});
  onnx_.Output("y", onnx_.Node("Mul", {gru.y, gain}));
  onnx_.Output("p", gru.h);
  const auto model = LoadOrThrow(onnx_);
  EXPECT_THAT(StateOf(*model), ElementsAre("p=" + start));
  EXPECT_THAT(model->NewState(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(model->info().inputs.size(), 1);
  EXPECT_EQ(LoadOrThrow(onnx_, kAsIs)->info().inputs.size(), 1);
  const auto muted = LoadOrThrow(onnx_, {.pinned = {{gain, "0"}}});
  EXPECT_THAT(FloatsIn(RunOne(*muted, {NoiseTensor({1, 1, kWidth})})[0]), ElementsAre(0, 0, 0, 0));
}

}  // namespace
}  // namespace runnel
