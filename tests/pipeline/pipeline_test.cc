// What a model promises its streams, a pipeline does too.
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>

#include "pipeline/checkpoint.h"
#include "pipeline/description.h"
#include "pipeline/stream_batch.h"
#include "tests/support/stream_models.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

using testing::HasSubstr;
using Outputs = std::vector<std::string>;

// Windows at three rates, state, a gate, a join of two delays, and each kind of output.
constexpr const char* kPipeline = R"(
input: {name: audio, sample_rate: 16000}
stages:
  - {name: spectrum, stft: {window: 128, hop: 48}}
  - {name: clean, istft: spectrum}
  - {name: features, fbank: {bins: 4}}
  - {name: cell, model: gru.onnx}
  - {name: late, from: clean, frame: 100}
  - {name: early, from: audio, frame: 100}
  - {name: power, mask: late}
  - {name: level, model: {path: sum.onnx, output: total, state: none, set: {state_in: 0}}}
  - {name: loud, segments: {min_length: 0.01, min_silence: 0.01}}
  - {name: peaks, from: level, threshold: {hold_off: 0.02}}
  - {name: gated, from: audio, gate: {from: loud, hold: 0.01},
     model: {path: weighted.onnx, hop: window}}
outputs: [clean, cell, loud, loud_started, peaks, gated]
)";

class PipelineTest : public testing::Test {
 protected:
  std::shared_ptr<const ServedModel> Load(float weight = 1, const ModelSettings& settings = {}) {
    folder_.Write("gru.onnx", GruModel());
    folder_.Write("sum.onnx", SummingModel({1, 100}));
    folder_.Write("weighted.onnx", WeightedModel(weight, 70));
    auto model = LoadServedModel("p", 1, folder_.Write("p.pipeline.yaml", kPipeline), settings);
    EXPECT_TRUE(model.ok()) << model.status();
    return model.value_or(nullptr);
  }

  // Appends the outputs' bytes. No samples close the stream.
  absl::Status Send(const ServedModel& model, StreamMemory& memory, std::span<const float> samples,
                    Outputs& outputs) {
    const Shape shape = {std::ssize(samples)};
    const NamedTensor input = {"audio", {DataType::kFloat32, shape, std::as_bytes(samples)}};
    StreamChunk chunk = {
        &model, &memory, {.inputs = {&input, 1}, .pads = samples.empty(), .sample_rate = rate_}};
    batch_.Run({&chunk, 1});
    Append(chunk, outputs);
    return chunk.status;
  }

  static void Append(const StreamChunk& chunk, Outputs& outputs) {
    outputs.resize(chunk.model->info().outputs.size());
    for (size_t i = 0; i < chunk.outputs.size(); ++i) {
      const std::span<const std::byte> bytes = chunk.outputs[i].bytes;
      outputs[i].append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
  }

  Outputs Whole(const ServedModel& model, std::span<const float> samples) {
    StreamMemory memory = *NewMemory(model, 0, {});
    Outputs outputs;
    EXPECT_TRUE(Send(model, memory, samples, outputs).ok());
    EXPECT_TRUE(Send(model, memory, {}, outputs).ok());
    return outputs;
  }

  // Noise that is on and off for a sixteenth of a second each.
  std::vector<float> Bursts(int64_t length) {
    std::vector<float> samples(length);
    for (int64_t i = 0; i < length; ++i) {
      const float size = i * 16 / rate_ % 2 == 1 ? 0.5F : 0.001F;
      samples[i] = std::normal_distribution<float>(0, size)(random_);
    }
    return samples;
  }

  TemporaryFolder folder_;
  StreamBatch batch_;
  std::mt19937 random_{1};
  int64_t rate_ = 16000;
};

TEST_F(PipelineTest, GivesTheSameBitsHoweverItIsCutAndResumed) {
  const auto model = Load();
  for (const int64_t rate : {16000, 8000, 44100}) {
    rate_ = rate;
    const std::vector<float> samples = Bursts(rate + 13);
    const Outputs expected = Whole(*model, samples);
    EXPECT_THAT(expected, testing::Each(testing::Not(testing::IsEmpty())));
    EXPECT_EQ(expected[0].size(), samples.size() * sizeof(float));
    for (const size_t longest : {40, 3000}) {
      StreamMemory memory = *NewMemory(*model, 0, {});
      Outputs outputs;
      for (std::span<const float> rest = samples; !rest.empty();) {
        const size_t length = std::min(1 + random_() % longest, rest.size());
        ASSERT_TRUE(Send(*model, memory, rest.first(length), outputs).ok());
        rest = rest.subspan(length);
        if (longest == 40 && random_() % 16 != 0) continue;
        const std::string checkpoint = WriteCheckpoint(*model, memory);
        EXPECT_LT(std::ssize(checkpoint), MemoryBytes(*model) + 1024);
        auto resumed = ReadCheckpoint(*model, checkpoint);
        ASSERT_TRUE(resumed.ok()) << resumed.status();
        memory = *std::move(resumed);
      }
      ASSERT_TRUE(Send(*model, memory, {}, outputs).ok());
      EXPECT_TRUE(outputs == expected) << rate << " Hz in pieces of up to " << longest;
    }
  }
}

TEST_F(PipelineTest, GivesTheSameBitsInABatch) {
  constexpr size_t kStreams = 19;
  const auto model = Load();
  std::vector<std::vector<float>> samples(kStreams);
  std::vector<Shape> shapes(kStreams);
  std::vector<NamedTensor> inputs(kStreams);
  std::vector<StreamMemory> memories(kStreams, *NewMemory(*model, 0, {}));
  std::vector<StreamChunk> chunks(kStreams);
  for (size_t i = 0; i < kStreams; ++i) {
    samples[i] = Bursts(1000 + 170 * static_cast<int64_t>(i));
    shapes[i] = {std::ssize(samples[i])};
    inputs[i] = {"", {DataType::kFloat32, shapes[i], std::as_bytes(std::span(samples[i]))}};
    chunks[i] = {model.get(), &memories[i], {.inputs = {&inputs[i], 1}, .pads = true}};
  }
  StreamBatch together;
  together.Run(chunks);
  for (size_t i = 0; i < kStreams; ++i) {
    Outputs outputs;
    Append(chunks[i], outputs);
    EXPECT_TRUE(outputs == Whole(*model, samples[i])) << i << chunks[i].status;
  }
}

TEST_F(PipelineTest, AChunkThatFailsInItsLastStageChangesNothing) {
  const auto model = Load(1, {.unscaled = true});
  StreamMemory memory = *NewMemory(*model, 0, {});
  Outputs outputs;
  ASSERT_TRUE(Send(*model, memory, Bursts(1500), outputs).ok());
  const std::string before = WriteCheckpoint(*model, memory);
  std::vector<float> samples = Bursts(20'000);
  std::fill(samples.end() - 1000, samples.end(), 1e30F);
  EXPECT_THAT(std::string(Send(*model, memory, samples, outputs).message()), HasSubstr("stage '"));
  EXPECT_EQ(WriteCheckpoint(*model, memory), before);
}

TEST_F(PipelineTest, AStreamKeepsItsRate) {
  const auto model = Load();
  StreamMemory memory = *NewMemory(*model, 0, {});
  Outputs outputs;
  rate_ = 48000;
  ASSERT_TRUE(Send(*model, memory, Bursts(10), outputs).ok());
  rate_ = 16000;
  EXPECT_THAT(std::string(Send(*model, memory, Bursts(10), outputs).message()),
              HasSubstr("has been 48000 Hz"));
}

TEST_F(PipelineTest, ARestartOnOtherWeightsLosesNoSampleAndNoSegment) {
  rate_ = 8000;
  const auto old_model = Load(1);
  const auto new_model = Load(2);
  const std::vector<float> samples = Bursts(4000);
  StreamMemory memory = *NewMemory(*old_model, 0, {});
  Outputs outputs;
  ASSERT_TRUE(Send(*old_model, memory, std::span(samples).first(1777), outputs).ok());
  const std::string checkpoint = WriteCheckpoint(*old_model, memory);
  EXPECT_FALSE(ReadCheckpoint(*new_model, checkpoint).ok());

  const Resume resume = {.accept = Distance::kUpdate, .origin = old_model->origin};
  const Verdict verdict = Judge(*new_model, checkpoint, resume);
  ASSERT_EQ(verdict.update, OnUpdate::kRestart);
  memory = *ResumeFromCheckpoint(*new_model, checkpoint, resume, verdict.update);
  EXPECT_EQ(GetState(*new_model, "cell/h", memory)->bytes, std::vector<std::byte>(32));
  ASSERT_TRUE(Send(*new_model, memory, std::span(samples).subspan(1777), outputs).ok());
  ASSERT_TRUE(Send(*new_model, memory, {}, outputs).ok());
  const Outputs unbroken = Whole(*old_model, samples);
  for (const size_t output : {0, 2, 3, 4}) EXPECT_TRUE(outputs[output] == unbroken[output]);
}

TEST_F(PipelineTest, OtherSettingsOfAStageAreNoUpdate) {
  const auto model = Load();
  const auto stricter = Load(1, {.stage_settings = {{"loud.threshold", "0.9"}}});
  const std::string checkpoint = WriteCheckpoint(*model, *NewMemory(*model, 0, {}));
  EXPECT_EQ(DistanceTo(*stricter, checkpoint, model->origin), Distance::kSameWeights);
}

TEST_F(PipelineTest, NoOutputLagsByMoreThanTheDelay) {
  const auto model = Load();
  const int64_t delay = DescriptionOf(*model).delay;
  StreamMemory memory = *NewMemory(*model, 0, {});
  Outputs outputs;
  for (int64_t sent = 7; sent < 3000; sent += 7) {
    ASSERT_TRUE(Send(*model, memory, Bursts(7), outputs).ok());
    EXPECT_GE(std::ssize(outputs[0]) / 4, sent - delay);
    EXPECT_GE(std::ssize(outputs[1]) / 32 * 160, sent - delay);
  }
}

}  // namespace
}  // namespace runnel
