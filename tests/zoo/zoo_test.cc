// Public models through Model and Runner, against ONNX Runtime's outputs.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <set>
#include <thread>

#include "tests/support/model_calls.h"
#include "tests/zoo/zoo_case.h"

namespace runnel {
namespace {

// By stream, then by chunk.
using Results = std::vector<std::vector<Tensors>>;

class ZooTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    std::optional<ZooCase> zoo = ReadZooCase(GetParam());
    if (!zoo) GTEST_SKIP() << "RUNNEL_TEST_DATA is not set";
    zoo_ = *std::move(zoo);
    streams_ = zoo_.inputs.begin()->second.shape[0];
    chunks_ = zoo_.inputs.begin()->second.shape[1];
    Load();
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  void Load() { model_ = Model::Load(zoo_.model_path, zoo_.options).value(); }

  Tensors Inputs(int64_t stream, int64_t chunk) const {
    Tensors inputs;
    for (const TensorSpec& input : model_->info().inputs) {
      inputs.push_back(ChunkOf(zoo_.inputs.at(input.name), stream % streams_, chunk));
    }
    return inputs;
  }

  // Runs `count` streams, which repeat the case's, in batches of `batch`.
  Results Run(int64_t count, int64_t batch, int64_t chunks) const {
    Results results(count);
    std::vector<StreamState> states(count, model_->NewState());
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      for (int64_t first = 0; first < count; first += batch) {
        std::vector<ChunkCall> calls;
        for (int64_t i = first; i < first + batch; ++i) {
          calls.emplace_back(*model_, Inputs(i, chunk), states[i]);
        }
        for (const absl::Status& status : RunTogether(calls)) EXPECT_EQ(status, absl::OkStatus());
        for (int64_t i = 0; i < batch; ++i) results[first + i].push_back(calls[i].outputs());
      }
    }
    return results;
  }

  void ExpectWithinTolerance(const Results& results) const {
    ASSERT_EQ(model_->info().outputs.size(), zoo_.expected.size());
    for (size_t i = 0; i < zoo_.expected.size(); ++i) {
      const std::string& name = model_->info().outputs[i].name;
      Tensor got{model_->info().outputs[i].type, zoo_.expected.at(name).shape};
      for (const std::vector<Tensors>& stream : results) {
        for (const Tensors& chunk : stream) {
          ASSERT_EQ(chunk[i].shape, Shape(got.shape.begin() + 2, got.shape.end()));
          got.bytes.insert(got.bytes.end(), chunk[i].bytes.begin(), chunk[i].bytes.end());
        }
      }
      EXPECT_LE(RelativeError(got, zoo_.expected.at(name)), zoo_.tolerance) << name;
    }
  }

  void ExpectSameBits(const Results& batched, const Results& alone) const {
    for (size_t stream = 0; stream < batched.size(); ++stream) {
      for (size_t chunk = 0; chunk < batched[stream].size(); ++chunk) {
        ASSERT_TRUE(std::ranges::equal(batched[stream][chunk], alone[stream % streams_][chunk], {},
                                       &Tensor::bytes, &Tensor::bytes))
            << "stream " << stream << " of " << batched.size() << ", chunk " << chunk;
      }
    }
  }

  // Enough for state to matter.
  int64_t few_chunks() const { return model_->info().state.empty() ? 1 : 3; }

  ZooCase zoo_;
  int64_t streams_ = 0;
  int64_t chunks_ = 0;
  std::shared_ptr<const Model> model_;
};

TEST_P(ZooTest, FindsTheStateAndTheTimeAxis) {
  std::map<std::string, Shape> found;
  for (const StateSpec& state : model_->info().state) {
    if (!state.output.empty()) found[state.output + "=" + state.name] = state.shape;
  }
  EXPECT_EQ(found, zoo_.state);
  EXPECT_EQ(model_->info().state.size() > found.size(),
            zoo_.options.state_mode == StateMode::kCarry);

  const std::set<std::string> cut = {"g2p_decoder", "nam_guitar", "silero_v6_seq"};
  const std::set<std::string> unsettled = {"silero_v6", "silero_v6_dynamo"};
  EXPECT_EQ(model_->info().inputs[0].time_axis.has_value(), cut.contains(GetParam()));
  EXPECT_EQ(!model_->info().unsettled_shape.empty(), unsettled.contains(GetParam()));
}

TEST_P(ZooTest, MatchesAloneAndBatchedOnEveryInstructionSet) {
  std::set<std::string_view> tried;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    if (!tried.insert(InstructionSet()).second) continue;
    SCOPED_TRACE(InstructionSet());
    Load();
    const Results alone = Run(streams_, 1, chunks_);
    ExpectWithinTolerance(alone);
    ExpectSameBits(Run(17, 17, few_chunks()), alone);
  }
}

TEST_P(ZooTest, GivesTheSameBitsInAnyBatchOnAnyThread) {
  const Results alone = Run(streams_, 1, few_chunks());
  // Afresh, so that the threads also race to compile.
  Load();
  std::vector<std::jthread> threads;
  for (const int64_t batch : {2, 5, 16, 17, 40}) {
    threads.emplace_back([&, batch] { ExpectSameBits(Run(batch, batch, few_chunks()), alone); });
  }
}

INSTANTIATE_TEST_SUITE_P(Zoo, ZooTest,
                         testing::Values("dtln_1", "dtln_2", "ecg_rpeak", "fastenhancer_t",
                                         "g2p_decoder", "gtcrn", "isaaclab_b2w", "mlagents_hallway",
                                         "nam_guitar", "ppocr_crnn", "silero_v6",
                                         "silero_v6_dynamo", "silero_v6_seq", "tract_qlstm_scan",
                                         "turbofan_int8", "turbofan_rul", "unitree_baked"),
                         [](const auto& info) { return info.param; });

class ZooCutTest : public ZooTest {};

TEST_P(ZooCutTest, GivesTheSameBitsHoweverTimeIsCut) {
  const int axis = model_->info().inputs[0].time_axis.value();
  const int output_axis = model_->info().outputs[0].time_axis.value();
  Tensors inputs;
  Tensors outputs;
  const Results alone = Run(1, 1, chunks_);
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
    inputs.push_back(Inputs(0, chunk)[0]);
    outputs.push_back(alone[0][chunk][0]);
  }
  const Tensor whole = JoinTensors(inputs, axis);
  const int64_t steps = whole.shape[axis];
  for (const std::vector<int64_t>& lengths : {std::vector{steps}, {1, 7, 0, 3, steps - 11}}) {
    EXPECT_TRUE(RunInPieces(*model_, {whole}, lengths)[0].bytes ==
                JoinTensors(outputs, output_axis).bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(Zoo, ZooCutTest,
                         testing::Values("g2p_decoder", "nam_guitar", "silero_v6_seq"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace runnel
