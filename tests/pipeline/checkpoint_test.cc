#include "pipeline/checkpoint.h"

#include <cmath>

#include "engine/datum.h"
#include "tests/support/onnx_builder.h"
#include "tests/support/stream_models.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

const ModelSettings kFraming = {.frames = {{"x", {4, 2}}}, .overlap_add = {{"echo", 2}}};

class CheckpointTest : public testing::Test {
 protected:
  std::shared_ptr<const ServedModel> model_ = Serve(SummingModel({1, 4}), kFraming);
  StreamMemory memory_ = NewMemory(*model_, 0, {}).value();
  Scheduler scheduler_;
};

TEST_F(CheckpointTest, AStreamGoesOnFromAnyOfItsCheckpoints) {
  const std::vector<Floats> pieces = {{1}, {2, 3, 4, 5}, {}, {6, 7}, {8}, {9, 10, 11}};
  const auto whole = TestStream::Open(scheduler_, model_, {.checkpoint_interval = 1});
  for (const Floats& piece : pieces) whole->Send(piece);
  RunAll(scheduler_);
  const auto expected = whole->answers();
  for (size_t start = 1; start < pieces.size(); ++start) {
    const auto fork =
        TestStream::Open(scheduler_, model_, {.checkpoint = expected[start - 1].checkpoint});
    EXPECT_EQ(FirstSequence(fork->stream()), start);
    for (size_t i = start; i < pieces.size(); ++i) fork->Send(pieces[i], {}, i);
    RunAll(scheduler_);
    for (size_t i = start; i < pieces.size(); ++i) {
      EXPECT_EQ(fork->answers().at(i - start).outputs, expected[i].outputs);
      EXPECT_EQ(fork->answers().at(i - start).position, expected[i].position);
    }
  }
}

TEST_F(CheckpointTest, CarriesRandomState) {
  OnnxBuilder onnx;
  onnx.Output("y", onnx.Node("RandomNormalLike", {onnx.Input("x", {4})}));
  const auto model = Serve(onnx.Bytes());
  const auto draw = [&](const OpenOptions& options) {
    const auto stream = TestStream::Open(scheduler_, model, options);
    stream->Send(Floats(4));
    stream->Send(Floats(4));
    RunAll(scheduler_);
    return stream->answers();
  };
  const auto whole = draw({.seed = 7, .checkpoint_interval = 1});
  EXPECT_NE(whole[0].outputs, whole[1].outputs);
  EXPECT_NE(draw({.seed = 8})[0].outputs, whole[0].outputs);
  EXPECT_EQ(draw({.checkpoint = whole[0].checkpoint})[0].outputs, whole[1].outputs);
}

// Neither file may ever change: they stand for the checkpoints that users hold. The stream had seed
// 7, and was sent {1, 2, 3} and then {4, 5}.
TEST_F(CheckpointTest, OpensFormat1) {
  const auto model = Serve(FileContents(FIXTURES "/summing.onnx"), kFraming);
  const std::string checkpoint = FileContents(FIXTURES "/format1.checkpoint");
  const auto memory = ReadCheckpoint(*model, checkpoint);
  ASSERT_TRUE(memory.ok()) << memory.status();
  EXPECT_EQ(memory->next_sequence, 2);
  EXPECT_EQ(memory->position, 4);
  EXPECT_EQ(memory->seed, 7);
  EXPECT_THAT(memory->state, ElementsAre(13));
  EXPECT_THAT(memory->samples, ElementsAre(Floats{3, 4, 5}));
  EXPECT_THAT(memory->overlaps, ElementsAre(Floats{3, 4}));
  EXPECT_EQ(WriteCheckpoint(*model, *memory), checkpoint);
}

// Release 0.1.0 wrote this one after the largest count that it could hold. It must not change
// either.
TEST_F(CheckpointTest, ACountOfFormat1GoesOnExactlyAndNeedsFormat2OnlyOnceItIsLarge) {
  const auto model = Serve(FileContents(FIXTURES "/counting.onnx"));
  std::string checkpoint = FileContents(FIXTURES "/format1_counting.checkpoint");
  EXPECT_EQ(WriteCheckpoint(*model, ReadCheckpoint(*model, checkpoint).value()), checkpoint);
  int64_t total = kMaxExactInteger;
  for (const float step : {2.0F, -0x1p60F, 0x1p60F, -3.0F}) {
    const auto stream =
        TestStream::Open(scheduler_, model, {.checkpoint = checkpoint, .checkpoint_interval = 1});
    stream->Send({step});
    RunAll(scheduler_);
    checkpoint = stream->answers().at(0).checkpoint;
    total += static_cast<int64_t>(step);
    EXPECT_EQ(checkpoint[4], total == kMaxExactInteger - 1 ? 1 : 2);
    EXPECT_EQ(ReadDatum(DataType::kInt64, ReadCheckpoint(*model, checkpoint).value().state.data()),
              total);
  }
}

TEST_F(CheckpointTest, RefusesEveryChangedByteAndEveryCut) {
  const std::string good = WriteCheckpoint(*model_, memory_);
  for (size_t i = 0; i < good.size(); ++i) {
    std::string changed = good;
    changed[i] ^= 0x10;
    for (const std::string& bad : {changed, good.substr(0, i)}) {
      EXPECT_THAT(ReadCheckpoint(*model_, bad).status(),
                  Fails(StatusCode::kInvalidArgument, "damaged"));
    }
  }
}

TEST_F(CheckpointTest, RefusesBadContentsUnderAGoodChecksum) {
  const std::vector<std::pair<void (*)(StreamMemory&), std::string>> cases = {
      {[](StreamMemory& memory) { memory.state[0] = INFINITY; }, "'state_in'"},
      {[](StreamMemory& memory) { memory.samples[0].resize(1); }, "'x'"},
      {[](StreamMemory& memory) { memory.samples[0].resize(4); }, "'x'"},
      {[](StreamMemory& memory) { memory.overlaps[0].resize(3); }, "'echo'"},
      {[](StreamMemory& memory) { memory.overlaps.clear(); }, "entries"},
  };
  for (const auto& [spoil, text] : cases) {
    StreamMemory memory = memory_;
    spoil(memory);
    EXPECT_THAT(ReadCheckpoint(*model_, WriteCheckpoint(*model_, memory)).status(),
                Fails(StatusCode::kInvalidArgument, text));
  }
}

TEST_F(CheckpointTest, RefusesOtherFraming) {
  const auto other = Serve(SummingModel({1, 4}), {.frames = {{"x", {4, 2}}}});
  EXPECT_THAT(ReadCheckpoint(*other, WriteCheckpoint(*model_, memory_)).status(),
              Fails(StatusCode::kFailedPrecondition, "other weights or settings"));
}

}  // namespace
}  // namespace runnel
