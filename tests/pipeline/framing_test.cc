#include <cmath>
#include <numeric>
#include <random>

#include "pipeline/audio/samples.h"
#include "tests/support/onnx_builder.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

ModelSettings Framed(int64_t window, int64_t hop) { return {.frames = {{"x", {window, hop}}}}; }

class FramingTest : public testing::Test {
 protected:
  std::shared_ptr<TestStream> Open(const Shape& shape, const ModelSettings& settings) {
    return TestStream::Open(scheduler_, Serve(SummingModel(shape), settings));
  }

  Scheduler scheduler_;
};

TEST_F(FramingTest, CutsWindowsWithZerosInFront) {
  const auto stream = Open({1, 3}, Framed(3, 2));
  stream->Send({1});
  stream->Send({2, 3, 4, 5});
  stream->Submit({.action = Action::kPad});
  stream->Submit({.action = Action::kPad});
  RunAll(scheduler_);
  EXPECT_THAT(stream->Joined(kEcho), ElementsAre(0, 1, 2, 2, 3, 4, 4, 5, 0));
  const auto answers = stream->answers();
  EXPECT_EQ(answers[0].count, 0);
  EXPECT_EQ(answers[1].shapes[kEcho], (Shape{2, 1, 3}));
  EXPECT_EQ(answers[2].position, 4);
  EXPECT_EQ(answers[3].count, 0);
}

TEST_F(FramingTest, ResultsDoNotDependOnThePieces) {
  std::mt19937 random(1);
  Floats signal(300);
  std::iota(signal.begin(), signal.end(), 1.0F);
  for (const auto& [window, hop] : {std::pair{8, 8}, {8, 3}, {12, 4}, {5, 1}}) {
    ModelSettings settings = Framed(window, hop);
    settings.overlap_add["echo"] = hop;
    const auto stream = Open({1, window}, settings);
    for (auto at = signal.begin(); at != signal.end();) {
      const auto end = at + std::min<int64_t>(random() % 20, signal.end() - at);
      stream->Send({at, end});
      at = end;
    }
    RunAll(scheduler_);

    Floats padded(window - hop);
    padded.insert(padded.end(), signal.begin(), signal.end());
    Floats expected(padded.size());
    for (size_t start = 0; start + window <= padded.size(); start += hop) {
      for (size_t i = start; i < start + window; ++i) expected[i] += padded[i];
    }
    expected.resize(signal.size() / hop * hop);
    EXPECT_EQ(stream->Joined(kEcho), expected) << window << ":" << hop;
  }
}

TEST_F(FramingTest, SlidesOverRowsInEitherLayout) {
  const auto rows_first = Open({1, 3, 2}, Framed(3, 1));
  const auto channels_first = Open({1, 2, 3}, Framed(3, 1));
  for (const auto& stream : {rows_first, channels_first}) stream->Send({1, 10, 2, 20}, {2, 2});
  RunAll(scheduler_);
  EXPECT_THAT(rows_first->Joined(kEcho), ElementsAre(0, 0, 0, 0, 1, 10, 0, 0, 1, 10, 2, 20));
  EXPECT_THAT(channels_first->Joined(kEcho), ElementsAre(0, 0, 1, 0, 0, 10, 0, 1, 2, 0, 10, 20));
}

TEST_F(FramingTest, APieceThatFailsPartWayChangesNothing) {
  const auto stream = Open({1, 2}, Framed(2, 2));
  stream->Send({1});
  stream->Send({1, 5, 5, 3e38F, 3e38F});
  stream->Send({2, NAN});
  stream->Send({2});
  RunAll(scheduler_);
  EXPECT_FALSE(stream->answers()[1].status.ok());
  EXPECT_THAT(stream->answers()[2].status, Fails(StatusCode::kInvalidArgument, "NaN"));
  EXPECT_THAT(stream->Joined(kTotal), ElementsAre(3));
}

TEST_F(FramingTest, RefusesAudioThatItCannotConvert) {
  ModelSettings settings = Framed(4, 4);
  settings.sample_rate = 16000;
  const auto model = Serve(SummingModel({1, 4}), settings);
  absl::Status status;
  TestStream::Open(scheduler_, model, {.sample_rate = 8001}, &status);
  EXPECT_THAT(status, Fails(StatusCode::kInvalidArgument, "8001 Hz"));
  TestStream::Open(scheduler_, model, {.channels = 33}, &status);
  EXPECT_THAT(status, Fails(StatusCode::kInvalidArgument, "channel count is 33"));

  const auto stream = TestStream::Open(scheduler_, model, {.sample_rate = 16000, .channels = 1});
  stream->Send({1, 2, 3, 4}, {2, 2});
  stream->Submit({}, {{"x", MakeTensor({1}, {1}, DataType::kInt32)}});
  RunAll(scheduler_);
  EXPECT_THAT(stream->answers()[0].status, Fails(StatusCode::kInvalidArgument, "has shape [2,2]"));
  EXPECT_THAT(stream->answers()[1].status, Fails(StatusCode::kInvalidArgument, "is int32"));
}

TEST_F(FramingTest, SettlesAFreeAxis) {
  EXPECT_NE(Serve(SummingModel({1, kAnySize}))->unsettled_shape, "");
  EXPECT_EQ(Serve(SummingModel({1, kAnySize}), Framed(4, 2))->unsettled_shape, "");
}

TEST_F(FramingTest, RefusesSettingsThatCannotBeRight) {
  const std::vector<std::pair<ModelSettings, std::string>> cases = {
      {{.frames = {{"z", {4, 4}}}}, "the inputs are 'x'"},
      {Framed(4, 5), "hop"},
      {Framed(4, 0), "hop"},
      {Framed(5, 5), "no axis"},
      {{.overlap_add = {{"z", 1}}}, "the outputs are"},
      {{.overlap_add = {{"echo", 5}}}, "hop"},
  };
  for (const auto& [settings, text] : cases) {
    EXPECT_THAT(ServeError(SummingModel({1, 4}), settings),
                Fails(StatusCode::kInvalidArgument, text));
  }
}

TEST(SamplesTest, DecodesToTheStandardsValues) {
  const auto model = Serve(SummingModel({1, 4}), Framed(4, 4));
  const auto pcm = [&](const Floats& codes, DataType type, Encoding encoding) {
    Floats samples;
    const Tensor piece = MakeTensor({std::ssize(codes)}, codes, type);
    EXPECT_TRUE(
        ReadSamples(*model, model->framed_inputs[0], piece.view(), encoding, 1, samples).ok());
    for (float& sample : samples) sample *= 32768;
    return samples;
  };
  EXPECT_THAT(pcm({-32768, 1, 32767}, DataType::kInt16, Encoding::kPcm16),
              ElementsAre(-32768, 1, 32767));
  // The G.711 values are those of Python's audioop.
  const Floats codes = {0x00, 0x2a, 0x55, 0x7f, 0x80, 0xd5, 0xe3, 0xff};
  EXPECT_THAT(pcm(codes, DataType::kUint8, Encoding::kMuLaw),
              ElementsAre(-32124, -5372, -716, 0, 32124, 716, 324, 0));
  EXPECT_THAT(pcm(codes, DataType::kUint8, Encoding::kALaw),
              ElementsAre(-5504, -32256, -8, -848, 5504, 8, 1440, 848));
}

}  // namespace
}  // namespace runnel
