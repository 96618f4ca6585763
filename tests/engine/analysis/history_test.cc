// History that no recurrent node holds, or that the file exposes only in part.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engine/explain.h"
#include "tests/support/layers.h"
#include "tests/support/model_calls.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

const ModelOptions kCarryAll = {.state_mode = StateMode::kCarry};

class HistoryTest : public testing::Test {
 protected:
  std::string Zeros(const Shape& shape) {
    return onnx_.Floats(shape, std::vector<float>(ElementCount(shape)));
  }
  std::string Steps(const std::string& x, int64_t start, int64_t end) {
    return onnx_.Node("Slice", {x, onnx_.Ints({start}), onnx_.Ints({end})});
  }
  std::vector<std::string> Found(const ModelOptions& options = {}) {
    return StateOf(*LoadOrThrow(onnx_, options));
  }
  void ExpectCannotBeCarried(const std::string& why) {
    EXPECT_THAT(LoadError(onnx_), AllOf(HasSubstr(why), Not(HasSubstr("StateMode::kCarry"))));
    EXPECT_THAT(LoadError(onnx_, kCarryAll), HasSubstr(why));
  }

  OnnxBuilder onnx_;
};

// `write(onnx, x, start)` adds one step of a cell, and returns its new state with the answer first.
// `start(i)` gives tensor i of its state.
template <class Write>
void ExpectBakedCellIsCarried(Write write) {
  OnnxBuilder baked;
  std::string zeros = baked.Floats({1, kWidth}, std::vector<float>(kWidth));
  baked.Output("y", write(baked, baked.Input("x", {1, kWidth}), [&](int) { return zeros; })[0]);
  EXPECT_THAT(LoadError(baked), AllOf(HasSubstr("one step"), HasSubstr("StateMode::kCarry")));

  OnnxBuilder exposed;
  ModelOptions pairs = {.outputs = {"new0"}};
  const auto state = write(exposed, exposed.Input("x", {1, kWidth}), [&](int i) {
    pairs.state_pairs.push_back({"new" + std::to_string(i), "old" + std::to_string(i)});
    return exposed.Input(pairs.state_pairs.back().input, {1, kWidth});
  });
  for (size_t i = 0; i < state.size(); ++i) exposed.Output("new" + std::to_string(i), state[i]);

  const auto model = LoadOrThrow(baked, kCarryAll);
  const auto reference = LoadOrThrow(exposed, pairs);
  StreamState got = model->NewState();
  StreamState expected = reference->NewState();
  for (uint32_t step = 0; step < 4; ++step) {
    const Tensors x = {NoiseTensor({1, kWidth}, step)};
    EXPECT_LT(RelativeError(RunOne(*model, x, got)[0], RunOne(*reference, x, expected)[0]), 1e-6);
  }
}

TEST(BakedCellTest, Lstm) {
  ExpectBakedCellIsCarried([](OnnxBuilder& onnx, const std::string& x, auto start) {
    const std::string h = start(0);
    const LayerNames lstm = AddUnrolledLstm(onnx, x, h, start(1));
    return OnnxBuilder::Names{lstm.h, lstm.c};
  });
}

TEST(BakedCellTest, TwoGrusThatShareTheirZeros) {
  ExpectBakedCellIsCarried([](OnnxBuilder& onnx, const std::string& x, auto start) {
    const std::string lower = AddUnrolledGru(onnx, x, start(1));
    return OnnxBuilder::Names{AddUnrolledGru(onnx, lower, start(0)), lower};
  });
}

TEST(BakedCellTest, PlainCellOverJoinedInputAndState) {
  ExpectBakedCellIsCarried([](OnnxBuilder& onnx, const std::string& x, auto start) {
    const std::string both = onnx.Node("Concat", {x, start(0)}, {{"axis", 1}});
    return OnnxBuilder::Names{onnx.Node("Tanh", {AddDense(onnx, both, 2 * kWidth)})};
  });
}

TEST_F(HistoryTest, CellWhoseRecurrentWeightsWereFoldedAwayIsRefused) {
  const std::string x = onnx_.Input("x", {1, kWidth});
  const auto gate = [&] { return onnx_.Node("Sigmoid", {AddDense(onnx_, x)}); };
  const std::string c =
      onnx_.Node("Add", {onnx_.Node("Mul", {gate(), Zeros({1, kWidth})}),
                         onnx_.Node("Mul", {gate(), onnx_.Node("Tanh", {AddDense(onnx_, x)})})});
  onnx_.Output("y", onnx_.Node("Mul", {gate(), onnx_.Node("Tanh", {c})}));
  ExpectCannotBeCarried("folded part of the state");
}

TEST_F(HistoryTest, LayersThatOnlyResembleCellsStandAlone) {
  const std::string x = onnx_.Input("x", {1, kWidth});
  const std::string scaled = onnx_.Node("Mul", {AddDense(onnx_, x), Zeros({kWidth})});
  const std::string residual = onnx_.Node("Add", {x, scaled});
  const std::string gate = onnx_.Node("Sigmoid", {AddDense(onnx_, residual)});
  const std::string highway =
      onnx_.Node("Add", {onnx_.Node("Mul", {gate, onnx_.Weights({1, kWidth})}), residual});
  const std::string speaker = AddDense(onnx_, onnx_.Weights({1, kWidth}));
  onnx_.Output("y", onnx_.Node("Tanh", {onnx_.Node("Add", {AddDense(onnx_, highway), speaker})}));
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(HistoryTest, UnrolledWindowWithOneAnswerStandsAlone) {
  std::string h = Zeros({1, kWidth});
  const std::string recurrent = onnx_.Weights({kWidth, kWidth});
  const std::string x = onnx_.Input("x", {3, kWidth});
  for (int64_t step = 0; step < 3; ++step) {
    h = onnx_.Node("Tanh", {onnx_.Node("Add", {AddDense(onnx_, Steps(x, step, step + 1)),
                                               onnx_.Node("MatMul", {h, recurrent})})});
  }
  onnx_.Output("y", h);
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(HistoryTest, UnrolledAverageBeforeACellCannotBeCarried) {
  const std::string x = onnx_.Input("x", {3, 1, kWidth});
  OnnxBuilder::Names averages = {Steps(x, 0, 1)};
  for (int64_t step = 1; step < 3; ++step) {
    const std::string kept = onnx_.Node("Mul", {averages.back(), onnx_.Floats({}, {0.9F})});
    averages.push_back(onnx_.Node("Add", {kept, Steps(x, step, step + 1)}));
  }
  onnx_.Output("y", AddLayer(onnx_, "GRU", onnx_.Node("Concat", averages, {{"axis", 0}})).y);
  ExpectCannotBeCarried("'Add_0' reaches across a chunk");
}

TEST_F(HistoryTest, TriangleOfWeightsIsARunningSum) {
  onnx_.Output("y", onnx_.Node("MatMul", {onnx_.Input("x", {kWidth, 3}),
                                          onnx_.Floats({3, 3}, {1, 1, 1, 0, 1, 1, 0, 0, 1})}));
  ExpectCannotBeCarried("'MatMul_0' reaches across a chunk");
}

TEST_F(HistoryTest, RunningMeanWithAWrittenOutCountCannotBeCarried) {
  const std::string sums = onnx_.Node("CumSum", {onnx_.Input("x", {3, kWidth}), onnx_.Int(0)});
  onnx_.Output("y", onnx_.Node("Div", {sums, onnx_.Floats({3, 1}, {1, 2, 3})}));
  ExpectCannotBeCarried("'Div_0'");
}

TEST_F(HistoryTest, ImageNetworksStandAlone) {
  for (const int64_t size : {kAnySize, int64_t{16}}) {
    for (const int64_t stride : {1, 2}) {
      onnx_ = OnnxBuilder();
      std::string x = onnx_.Input("x", {1, 2, size, size});
      for (int layer = 0; layer < 2; ++layer) {
        x = onnx_.Node("Conv", {x, onnx_.Weights({2, 2, 3, 3})},
                       {{"pads", Sizes{1, 1, 1, 1}}, {"strides", Sizes{stride, stride}}});
      }
      onnx_.Output("y", x);
      EXPECT_THAT(Found(), IsEmpty()) << size << " " << stride;
    }
  }
}

TEST_F(HistoryTest, ImagePaddedAtTheTopAndLeftStandsAlone) {
  for (const int64_t size : {kAnySize, int64_t{8}}) {
    onnx_ = OnnxBuilder();
    onnx_.Output(
        "y", onnx_.Node("Conv", {onnx_.Input("x", {1, 1, size, size}), onnx_.Weights({1, 1, 2, 2})},
                        {{"pads", Sizes{1, 1, 0, 0}}}));
    EXPECT_THAT(Found(), IsEmpty()) << size;
  }
}

TEST_F(HistoryTest, BlockThatGoesDownInRateAndUpAgainIsTheUsersChoice) {
  const std::string frames =
      onnx_.Node("Reshape", {onnx_.Input("x", {6 * kWidth}), onnx_.Ints({-1, 1, kWidth})});
  onnx_.Output("y", onnx_.Node("Reshape", {AddLayer(onnx_, "LSTM", frames).y, onnx_.Ints({-1})}));
  EXPECT_THAT(LoadError(onnx_), HasSubstr("fixed block"));
  EXPECT_THAT(LoadOrThrow(onnx_, kCarryAll)->info().state_summary, HasSubstr("one long run"));
}

TEST_F(HistoryTest, BlockNoLongerThanItsDilationIsTheUsersChoice) {
  onnx_.Output("y", AddTimeConv(onnx_, onnx_.Input("x", {4, 1, kWidth}),
                                {{"pads", Sizes{8, 0}}, {"dilations", Sizes{4}}}));
  EXPECT_THAT(LoadError(onnx_), HasSubstr("fixed block"));
  EXPECT_THAT(Found(kCarryAll), ElementsAre("Conv_0/history2"));
}

TEST_F(HistoryTest, ReflectionInFrontDoesNotLookAhead) {
  for (const int64_t steps : {kAnySize, int64_t{8}}) {
    onnx_ = OnnxBuilder();
    const std::string x = onnx_.Input("x", {steps, 1, kWidth});
    const std::string padded =
        onnx_.Node("Pad", {x, onnx_.Ints({2, 0, 0, 0, 0, 0})}, {{"mode", "reflect"}});
    onnx_.Output("y", AddTimeConv(onnx_, padded, {}));
    ExpectCannotBeCarried("'Pad_0' pads each chunk with the chunk's own steps");
  }
}

TEST_F(HistoryTest, ReflectionAlongAnotherAxisIsComputedAsTheFileSays) {
  const std::string sums = onnx_.Node("CumSum", {onnx_.Input("x", {kAnySize, 3}), onnx_.Int(0)});
  onnx_.Output("y", onnx_.Node("Pad", {sums, onnx_.Ints({0, 1, 0, 0})}, {{"mode", "reflect"}}));
  EXPECT_THAT(FloatsIn(RunOne(*LoadOrThrow(onnx_), {MakeTensor({1, 3}, {1, 2, 3})})[0]),
              ElementsAre(2, 1, 2, 3));
}

TEST_F(HistoryTest, FixedAxisBehindFreeTimeIsFrequency) {
  const std::string frames =
      onnx_.Node("Squeeze", {onnx_.Input("x", {1, kAnySize, 5, kWidth}), onnx_.Ints({0})});
  const OnnxBuilder::Attributes swap = {{"perm", Sizes{1, 0, 2}}};
  onnx_.Output(
      "y", onnx_.Node("Transpose",
                      {AddLayer(onnx_, "GRU", onnx_.Node("Transpose", {frames}, swap)).y}, swap));
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(HistoryTest, TwoCausalAxesAreTheUsersChoice) {
  onnx_.Output(
      "y", onnx_.Node("Conv",
                      {onnx_.Input("x", {1, 1, kAnySize, kAnySize}), onnx_.Weights({1, 1, 3, 2})},
                      {{"pads", Sizes{2, 1, 0, 0}}}));
  EXPECT_THAT(LoadError(onnx_),
              AllOf(HasSubstr("either could be time"), HasSubstr("ModelOptions::shapes")));
  EXPECT_THAT(Found({.shapes = {{"x", {1, 1, kAnySize, 5}}}}), ElementsAre("Conv_0/history2"));
}

TEST_F(HistoryTest, ForwardLayerOverFrequencyIsNoHistory) {
  const std::string x = onnx_.Input("x", {5, 1, kWidth});
  const OnnxBuilder::Attributes swap = {{"perm", Sizes{1, 0, 2}}};
  const std::string bands = onnx_.Node("Transpose", {AddLayer(onnx_, "LSTM", x).y}, swap);
  const LayerNames gru = AddLayer(onnx_, "GRU", bands, {.h = onnx_.Input("h", {1, 5, kWidth})});
  onnx_.Output("y", AddDense(onnx_, gru.y, kWidth, 1));
  onnx_.Output("hn", gru.h);
  EXPECT_THAT(Found(), ElementsAre("hn=h"));
}

TEST_F(HistoryTest, ForwardLayerOverReversedStepsLooksAhead) {
  const auto reversed = [&](const std::string& x) {
    return onnx_.Node(
        "Slice", {x, onnx_.Ints({-1}), onnx_.Ints({INT64_MIN}), onnx_.Ints({0}), onnx_.Ints({-1})});
  };
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  const std::string backward = reversed(AddLayer(onnx_, "GRU", reversed(x)).y);
  onnx_.Output("y", onnx_.Node("Add", {AddLayer(onnx_, "GRU", x).y, backward}));
  EXPECT_THAT(LoadOrThrow(onnx_)->info().state_summary,
              HasSubstr("'GRU_0' looks ahead: it runs backwards"));
}

TEST_F(HistoryTest, LinearAttentionKeepsItsHistoryInItsState) {
  const std::string x = onnx_.Input("x", {3, kWidth});
  const std::string state = onnx_.Input("state", {kWidth, kWidth});
  const std::string queries = AddDense(onnx_, x);
  const std::string keys = onnx_.Node("Transpose", {AddDense(onnx_, x)});
  const std::string scores =
      onnx_.Node("Trilu", {onnx_.Node("MatMul", {queries, keys})}, {{"upper", 0}});
  onnx_.Output("y", onnx_.Node("Add", {onnx_.Node("MatMul", {scores, x}),
                                       onnx_.Node("MatMul", {queries, state})}));
  onnx_.Output("new_state", onnx_.Node("Add", {state, onnx_.Node("MatMul", {keys, x})}));
  EXPECT_THAT(Found(), ElementsAre("new_state=state"));
}

TEST_F(HistoryTest, HopOfSamplesCarriesTheConvolutionBeforeItsOneStep) {
  const auto write = [](int64_t samples) {
    OnnxBuilder onnx;
    const std::string frames = AddTimeConv(onnx, onnx.Input("x", {samples, 1, kWidth}),
                                           {{"pads", Sizes{2, 0}}, {"strides", Sizes{1024}}});
    onnx.Output("y", AddLayer(onnx, "GRU", frames).y);
    return onnx;
  };
  EXPECT_THAT(StateOf(*LoadOrThrow(write(1024), kCarryAll)),
              UnorderedElementsAre("Conv_0/history2", "GRU_0/h"));
  EXPECT_THAT(LoadOrThrow(write(kAnySize))->info().state_summary, HasSubstr("multiple of 1024"));
}

TEST_F(HistoryTest, OneScaleForAChunkIsCarriedOnlyWhereTheChunkIsFixed) {
  const auto bytes =
      onnx_.NodeWithOutputs(3, "DynamicQuantizeLinear", {onnx_.Input("x", {kAnySize, 1, kWidth})});
  onnx_.Output("y", AddLayer(onnx_, "LSTM", onnx_.Node("DequantizeLinear", bytes)).y);
  ExpectCannotBeCarried("'DynamicQuantizeLinear_0' looks ahead");
  const auto fixed =
      LoadOrThrow(onnx_, {.shapes = {{"x", {4, 1, kWidth}}}, .state_mode = StateMode::kCarry});
  EXPECT_THAT(StateOf(*fixed), ElementsAre("LSTM_0/h", "LSTM_0/c"));
  EXPECT_THAT(fixed->info().state_summary, Not(HasSubstr("one long run")));
}

TEST_F(HistoryTest, LagShorterThanAChunkIsAsTheFileSaysWhenNothingIsCarried) {
  const std::string x = onnx_.Input("x", {kAnySize});
  onnx_.Output("y", onnx_.Node("Concat", {Zeros({3}), Steps(x, 0, -3)}, {{"axis", 0}}));
  const Tensors chunk = {MakeTensor({2}, {1, 2})};
  EXPECT_THAT(FloatsIn(RunOne(*LoadOrThrow(onnx_, kAsIs), chunk)[0]), ElementsAre(0, 0, 0));
  const auto model = LoadOrThrow(onnx_);
  StreamState state = model->NewState();
  EXPECT_THAT(FloatsIn(RunOne(*model, chunk, state)[0]), ElementsAre(0, 0));
  EXPECT_THAT(FloatsIn(RunOne(*model, chunk, state)[0]), ElementsAre(0, 1));
}

TEST_F(HistoryTest, AFailureThatNoShapeMendsAdvisesNone) {
  const std::string x = onnx_.Input("x", {kAnySize, kAnySize});
  onnx_.Output("y", onnx_.Node("NonZero", {AddDense(onnx_, x, 8)}));
  EXPECT_THAT(LoadError(onnx_),
              AllOf(HasSubstr("NonZero_0"), Not(HasSubstr("ModelOptions::shapes"))));
}

TEST_F(HistoryTest, ExplainsWhatWasTriedUpToARefusal) {
  const std::string x = onnx_.Input("x", {kAnySize, 1, kWidth});
  onnx_.Output("y", AddLayer(onnx_, "GRU", AddTimeConv(onnx_, x, {{"pads", Sizes{1, 1}}})).y);
  const TemporaryFolder folder;
  const std::string path = folder.Write("model.onnx", onnx_.Bytes());
  EXPECT_THAT(
      ExplainModel(path, {}),
      AllOf(Contains(HasSubstr("axis 0 of input 'x' as time")), Contains(HasSubstr("GRU_0/h")),
            Contains(HasSubstr("part from one long run at node 'Conv_0'")),
            Contains(HasSubstr("refused"))));
}

}  // namespace
}  // namespace runnel
