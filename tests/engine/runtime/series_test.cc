// Several chunks of one stream in one run give what they would one by one.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/engine/analysis/random_models.h"
#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::ElementsAre;

// Two streams take the same chunks in one run. Returns the number of chunks that fail.
int ExpectAsOneByOne(const Model& model, const std::vector<Tensors>& chunks) {
  std::vector<StreamState> states(3, model.NewState());
  std::vector<ChunkCall> together;
  for (const int stream : {0, 1}) {
    for (const Tensors& chunk : chunks) together.emplace_back(model, chunk, states[stream]);
  }
  const std::vector<absl::Status> statuses = RunTogether(together);
  int failures = 0;
  for (size_t i = 0; i < chunks.size(); ++i) {
    std::vector<ChunkCall> alone;
    alone.emplace_back(model, chunks[i], states[2]);
    const absl::Status status = RunTogether(alone)[0];
    failures += status.ok() ? 0 : 1;
    for (const size_t at : {i, i + chunks.size()}) {
      EXPECT_EQ(statuses[at], status) << "chunk " << i;
      if (!status.ok()) continue;
      EXPECT_EQ(together[at].outputs()[0].bytes, alone[0].outputs()[0].bytes) << "chunk " << i;
    }
  }
  EXPECT_EQ(states[0], states[2]);
  EXPECT_EQ(states[1], states[2]);
  return failures;
}

std::vector<Tensors> NoiseChunks(const Shape& shape, uint32_t count) {
  std::vector<Tensors> chunks;
  chunks.reserve(count);
  for (uint32_t i = 0; i < count; ++i) chunks.push_back({NoiseTensor(shape, i + 1)});
  return chunks;
}

TEST(SeriesTest, RandomModelsKeepTheirBits) {
  int carried = 0;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    const RandomModel random(seed);
    SCOPED_TRACE(random.Text());
    const auto model = Model::Parse(random.Write(/*as_reference=*/false).Bytes());
    if (!model.ok() || (*model)->info().state.empty()) continue;
    const int64_t steps = random.steps == kAnySize ? 2 * random.Stride() : random.steps;
    EXPECT_EQ(ExpectAsOneByOne(**model, NoiseChunks({steps, 1, kWidth}, 9)), 0);
    ++carried;
  }
  EXPECT_GT(carried, 20);
}

TEST(SeriesTest, WideCellsBetweenDenseLayersKeepTheirBits) {
  constexpr int64_t kHidden = 50;
  for (const auto& [op, gates] : {std::pair{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}) {
    OnnxBuilder onnx;
    const std::string x = AddDense(onnx, onnx.Input("x", {kAnySize, 1, kWidth}), kWidth, 20);
    const std::string y = onnx.Node(
        op,
        {x, onnx.Weights({1, gates * kHidden, 20}), onnx.Weights({1, gates * kHidden, kHidden})},
        {{"hidden_size", int{kHidden}}});
    onnx.Output("y", AddDense(onnx, y, kHidden, 7));
    const auto model = LoadOrThrow(onnx);
    // One step, several, more than have their input sums made at once, several blocks, and none.
    std::vector<Tensors> chunks;
    for (const int64_t steps : {1, 4, 64, 5, 0, 1}) {
      for (const Tensors& chunk : NoiseChunks({steps, 1, kWidth}, 8)) chunks.push_back(chunk);
    }
    EXPECT_EQ(ExpectAsOneByOne(*model, chunks), 0) << op;
    chunks[3] = {MakeTensor({1, 1, kWidth}, {0, NAN, 0, 0})};
    EXPECT_EQ(ExpectAsOneByOne(*model, chunks), 1) << op;
  }
}

TEST(SeriesTest, TablesInStateAreReadBeforeTheyChangeAndALateFaultIsUndone) {
  OnnxBuilder onnx;
  const std::string put = onnx.Input("put", {1, 1}, DataType::kInt64);
  const std::string take = onnx.Input("take", {1}, DataType::kInt64);
  const std::string x = onnx.Input("x", {1, 2});
  const std::string table = onnx.Input("state_in", {5, 2});
  onnx.Output("y", onnx.Node("Tanh", {onnx.Node("Gather", {table, take})}));
  onnx.Output("state_out", onnx.Node("ScatterND", {table, put, x}));
  const auto model = LoadOrThrow(onnx);
  ASSERT_THAT(StateOf(*model), ElementsAre("state_out=state_in"));
  std::vector<Tensors> chunks;
  for (int64_t i = 0; i < 20; ++i) {
    chunks.push_back({TensorOf<int64_t>({1, 1}, {i % 5}), TensorOf<int64_t>({1}, {i * 3 % 5}),
                      NoiseTensor({1, 2}, i + 1)});
  }
  EXPECT_EQ(ExpectAsOneByOne(*model, chunks), 0);
  chunks[7][1] = TensorOf<int64_t>({1}, {5});
  EXPECT_EQ(ExpectAsOneByOne(*model, chunks), 1);
}

}  // namespace
}  // namespace runnel
