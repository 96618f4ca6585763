#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"
#include "tests/support/stream_models.h"

namespace runnel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Failure(const Model& model, Tensors inputs, StreamState& state) {
  std::vector<ChunkCall> calls;
  calls.emplace_back(model, std::move(inputs), state);
  return std::string(RunTogether(calls)[0].message());
}

Tensor WithNan(const Tensor& tensor, int64_t index) {
  std::vector<float> values = FloatsIn(tensor);
  values[index] = NAN;
  return MakeTensor(tensor.shape, values);
}

TEST(RunnerTest, MixedModelsAndLengthsGiveTheBitsOfEachAlone) {
  const std::shared_ptr<const Model> models[] = {LoadOrThrow(SequenceGru()),
                                                 *Model::Parse(GruModel(8, 1, kAnySize))};
  constexpr int kStreams = 60;
  std::mt19937 random(1);
  std::vector<StreamState> together;
  together.reserve(kStreams);
  for (int i = 0; i < kStreams; ++i) together.push_back(models[i % 2]->NewState());
  std::vector<StreamState> alone = together;
  for (int round = 0; round < 3; ++round) {
    std::vector<ChunkCall> calls;
    std::vector<Tensors> expected;
    for (int i = 0; i < kStreams; ++i) {
      const Tensor x = NoiseTensor({static_cast<int64_t>(random() % 400), 1, kWidth}, random());
      calls.emplace_back(*models[i % 2], Tensors{x}, together[i]);
      expected.push_back(RunOne(*models[i % 2], {x}, alone[i]));
    }
    EXPECT_THAT(RunTogether(calls), testing::Each(absl::OkStatus()));
    for (int i = 0; i < kStreams; ++i) EXPECT_EQ(calls[i].outputs()[0].bytes, expected[i][0].bytes);
    EXPECT_EQ(together, alone);
  }
}

TEST(RunnerTest, FailureInTheLastBlockUndoesTheWholeChunkAndHarmsNoOther) {
  const auto model = LoadOrThrow(SequenceGru());
  const Tensor x = NoiseTensor({263, 1, kWidth});
  std::vector<StreamState> states(3, model->NewState());
  for (StreamState& state : states) RunOne(*model, {x}, state);
  const StreamState before = states[0];
  std::vector<ChunkCall> calls;
  calls.emplace_back(*model, Tensors{WithNan(x, 262 * kWidth)}, states[0]);
  calls.emplace_back(*model, Tensors{x}, states[1]);
  const std::vector<absl::Status> statuses = RunTogether(calls);
  EXPECT_THAT(std::string(statuses[0].message()), HasSubstr("input 'x' holds a NaN"));
  EXPECT_EQ(states[0], before);
  EXPECT_TRUE(statuses[1].ok());
  EXPECT_EQ(calls[1].outputs()[0].bytes, RunOne(*model, {x}, states[2])[0].bytes);
}

TEST(RunnerTest, ANanFailsItsOwnStreamAtAnyPlaceInABatch) {
  const auto model = *Model::Parse(GruModel(8, 1, 1));
  const Tensor x = NoiseTensor({1, 1, kWidth});
  StreamState after = model->NewState();
  RunOne(*model, {x}, after);
  for (const int streams : {2, 17, 70}) {
    for (int bad = 0; bad < streams; bad += 3) {
      std::vector<StreamState> states(streams, model->NewState());
      std::vector<ChunkCall> calls;
      calls.reserve(streams);
      for (int i = 0; i < streams; ++i) {
        calls.emplace_back(*model, Tensors{i == bad ? WithNan(x, bad % kWidth) : x}, states[i]);
      }
      const std::vector<absl::Status> statuses = RunTogether(calls);
      for (int i = 0; i < streams; ++i) {
        EXPECT_EQ(statuses[i].ok(), i != bad);
        EXPECT_EQ(states[i], i == bad ? model->NewState() : after);
      }
    }
  }
}

TEST(RunnerTest, StateThatWouldNotBeFiniteIsNotCommitted) {
  const auto model = *Model::Parse(SummingModel());
  StreamState state = {5};
  EXPECT_THAT(Failure(*model, {MakeTensor({1, 2}, {3e38, 3e38})}, state),
              HasSubstr("state 'state_in'"));
  EXPECT_THAT(state, ElementsAre(5));
}

TEST(RunnerTest, ChunkWithNoStepsLeavesStateAsItWas) {
  for (const char* direction : {"forward", "reverse"}) {
    OnnxBuilder onnx;
    const std::string x = onnx.Input("x", {kAnySize, 1, kWidth});
    const LayerNames gru =
        AddLayer(onnx, "GRU", x, {.h = onnx.Input("h", {1, 1, kWidth}), .direction = direction});
    onnx.Output("y", gru.y);
    onnx.Output("hn", gru.h);
    StreamState state = {1, 2, 3, 4};
    EXPECT_EQ(RunOne(*LoadOrThrow(onnx), {NoiseTensor({0, 1, kWidth})}, state)[0].shape,
              Shape({0, 1, kWidth}));
    EXPECT_THAT(state, ElementsAre(1, 2, 3, 4)) << direction;
  }
}

TEST(RunnerTest, EveryTypeCrossesTheEdge) {
  for (const DataType type : kDataTypes) {
    OnnxBuilder onnx;
    onnx.Output("y", onnx.Node("Transpose", {onnx.Input("x", {2, 2}, type)}));
    EXPECT_EQ(RunOne(*LoadOrThrow(onnx), {MakeTensor({2, 2}, {0, 1, 0, 100}, type)})[0].bytes,
              MakeTensor({2, 2}, {0, 0, 1, 100}, type).bytes)
        << TypeName(type);
  }
}

TEST(RunnerTest, TokensAreCutAlongTimeAndChecked) {
  OnnxBuilder onnx;
  const std::string tokens = onnx.Input("tokens", {kAnySize, 1}, DataType::kInt64);
  onnx.Output("y",
              AddLayer(onnx, "LSTM", onnx.Node("Gather", {onnx.Weights({5, kWidth}), tokens})).y);
  const auto model = LoadOrThrow(onnx);
  const Tensor good = MakeTensor({3, 1}, {4, 0, 2}, DataType::kInt64);
  EXPECT_EQ(RunOne(*model, {good})[0].bytes, RunOne(*LoadOrThrow(onnx, kAsIs), {good})[0].bytes);
  StreamState state = model->NewState();
  EXPECT_THAT(Failure(*model, {MakeTensor({3, 1}, {4, 0, 5}, DataType::kInt64)}, state),
              HasSubstr("Gather_0"));
  EXPECT_EQ(state, model->NewState());
}

TEST(RunnerTest, TensorsNeedNoAlignment) {
  const auto model = LoadOrThrow(SequenceGru());
  const Tensor x = NoiseTensor({3, 1, kWidth});
  std::vector<std::byte> in(1 + x.bytes.size());
  std::vector<std::byte> out(in.size());
  std::ranges::copy(x.bytes, in.begin() + 1);
  const void* const inputs[] = {&in[1]};
  void* const outputs[] = {&out[1]};
  const auto plan = *model->Prepare(ViewsOf({x}));
  StreamState state = model->NewState();
  Job job{plan.get(), inputs, outputs, &state};
  Runner().Run({&job, 1});
  EXPECT_EQ(std::vector(out.begin() + 1, out.end()), RunOne(*model, {x})[0].bytes);
}

TEST(RunnerTest, StateOfAnotherModelIsRefused) {
  StreamState state(3);
  EXPECT_THAT(Failure(*LoadOrThrow(SequenceGru()), {NoiseTensor({1, 1, kWidth})}, state),
              HasSubstr("not those of"));
}

}  // namespace
}  // namespace runnel
