#include "pipeline/resumption.h"

#include <numeric>
#include <random>

#include "pipeline/checkpoint.h"
#include "tests/support/onnx_builder.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;
using Served = std::shared_ptr<const ServedModel>;

Served Framed(float weight, Frame frame) {
  return Serve(WeightedModel(weight, frame.window), {.frames = {{"x", frame}}});
}

class ResumptionTest : public testing::Test {
 protected:
  std::shared_ptr<TestStream> Run(std::shared_ptr<TestStream> stream,
                                  std::span<const Floats> pieces) {
    for (const Floats& piece : pieces) stream->Send(piece);
    RunAll(scheduler_);
    return stream;
  }

  // With a checkpoint after each.
  std::vector<Recorded> Answers(const Served& model, const std::vector<Floats>& pieces) {
    return Run(TestStream::Open(scheduler_, model, {.checkpoint_interval = 1}), pieces)->answers();
  }

  std::shared_ptr<TestStream> Update(const Served& from, const Served& to,
                                     const std::string& checkpoint, uint64_t next_answer) {
    const Resume resume = {Distance::kUpdate, ReadOrigin(from->written_origin), next_answer};
    const Verdict verdict = Judge(*to, checkpoint, resume);
    EXPECT_EQ(verdict.refusal, absl::OkStatus());
    return TestStream::Open(
        scheduler_, to, {.checkpoint = checkpoint, .resume = &resume, .update = verdict.update});
  }

  const Served old_ = Serve(WeightedModel(1));
  Scheduler scheduler_;
};

TEST_F(ResumptionTest, JudgesByWeightsPrecisionLayoutAndInputs) {
  using enum OnUpdate;
  const std::string file = WeightedModel(1);
  const struct {
    Served model;
    Distance distance;
    std::optional<OnUpdate> update;
  } cases[] = {
      {Serve(file, {.on_update = kFail}, "model", 2), Distance::kIdentical},
      {Serve(file, {.model = {.outputs = {"total", "echo"}}}), Distance::kSameWeights},
      {Serve(file, {.sample_rate = 8000, .on_update = kFail}), Distance::kSameWeights},
      {Serve(file, {.model = {.precision = Precision::kInt8}}), Distance::kUpdate, kRestart},
      {Serve(file, {.overlap_add = {{"echo", 1}}}), Distance::kUpdate, kRestart},
      {Serve(WeightedModel(2)), Distance::kUpdate, kRestart},
      {Serve(WeightedModel(2), {.on_update = kKeep}), Distance::kUpdate, kKeep},
      {Serve(WeightedModel(2, 1, "hidden_state"), {.on_update = kKeep}), Distance::kUpdate,
       kRestart},
      {Serve(WeightedModel(2), {.on_update = kFail}), Distance::kUpdate, kFail},
      // None of these could run the stream's next chunk.
      {Serve(WeightedModel(1, 2)), Distance::kUpdate, kFail},
      {Serve(file, {.model = {.state_mode = StateMode::kNone}}), Distance::kUpdate, kFail},
      {Framed(1, {1, 1}), Distance::kUpdate, kFail},
  };
  for (int number = 0; const auto& [model, distance, update] : cases) {
    SCOPED_TRACE(number++);
    for (const Distance accept :
         {Distance::kIdentical, Distance::kSameWeights, Distance::kUpdate}) {
      const Verdict verdict = Judge(*model, BlankCheckpoint(*old_), {accept, old_->origin});
      EXPECT_EQ(verdict.refusal.code(), accept >= distance && update != kFail
                                            ? StatusCode::kOk
                                            : StatusCode::kFailedPrecondition);
      EXPECT_EQ(verdict.update, update);
    }
  }
}

TEST_F(ResumptionTest, AudioNeverGoesOnAtAnotherRate) {
  const Served from = Serve(WeightedModel(1), {.sample_rate = 16000});
  const Served to = Serve(WeightedModel(1), {.sample_rate = 8000});
  EXPECT_THAT(Judge(*to, BlankCheckpoint(*from), {Distance::kUpdate, from->origin}).refusal,
              Fails(StatusCode::kFailedPrecondition, "8000 Hz"));
}

TEST_F(ResumptionTest, WithNoOriginOnlyTheCheckpointDecides) {
  const auto update = [](const Served& from, const Served& to) {
    return Judge(*to, BlankCheckpoint(*from), {Distance::kUpdate}).update;
  };
  const ModelSettings keep = {.on_update = OnUpdate::kKeep};
  EXPECT_EQ(update(old_, Serve(WeightedModel(1))), std::nullopt);
  EXPECT_EQ(update(old_, Serve(WeightedModel(2), keep)), OnUpdate::kKeep);
  EXPECT_EQ(update(old_, Serve(WeightedModel(2, 1, "hidden_state"), keep)), OnUpdate::kRestart);
  EXPECT_EQ(update(Framed(1, {4, 2}), Framed(2, {4, 2})), OnUpdate::kRestart);
  EXPECT_EQ(update(Framed(1, {4, 2}), Framed(2, {4, 1})), OnUpdate::kFail);
}

TEST_F(ResumptionTest, AnUpdateTakesEffectAtTheFirstUnansweredChunk) {
  const std::string checkpoint = Answers(old_, {{1}})[0].checkpoint;
  for (const auto& [update, totals] :
       {std::pair(OnUpdate::kRestart, Floats{40, 90}), {OnUpdate::kKeep, {21, 51, 91, 141}}}) {
    const Served model = Serve(WeightedModel(10), {.on_update = update});
    const auto stream = Update(old_, model, checkpoint, 3);
    stream->Submit({.action = Action::kCheckpoint});
    const auto answers = Run(stream, {{{2}, {3}, {4}, {5}}})->answers();
    EXPECT_EQ(stream->Joined(kTotal), totals);
    for (size_t i = 0; i < answers.size(); ++i) {
      EXPECT_EQ(answers[i].checkpoint.empty(), i != 2);
      EXPECT_EQ(answers[i].update, i == 3 ? std::optional(update) : std::nullopt);
    }
    EXPECT_EQ(answers[3].position, 3);

    // A crash before that result has left must not hide the update.
    const auto again = TestStream::Open(scheduler_, model, {.checkpoint = answers[2].checkpoint});
    again->Submit({.action = Action::kSkip});
    again->Submit({.action = Action::kReset});
    EXPECT_EQ(Run(again, {{{4}}})->answers().back().update, update);
  }
}

TEST_F(ResumptionTest, ARestartOutranksALaterKeepOnlyUntilItHasBeenTold) {
  const Served second = Serve(WeightedModel(10));
  const Served third = Serve(WeightedModel(100), {.on_update = OnUpdate::kKeep});
  const auto restarted = Update(old_, second, BlankCheckpoint(*old_), 1);
  const std::string checkpoint = Run(restarted, {{{1}}})->answers().at(0).checkpoint;
  const auto untold = Run(Update(second, third, checkpoint, 1), {{{2}}});
  EXPECT_EQ(untold->answers().back().update, OnUpdate::kRestart);
  const auto told = Run(Update(second, third, checkpoint, 2), {{{2}, {3}}});
  EXPECT_EQ(told->answers().back().update, OnUpdate::kKeep);
}

TEST_F(ResumptionTest, AReplayedResetCountsButItsStateDoesNot) {
  const Served model = Serve(WeightedModel(10, 1, "hidden_state"));
  const auto stream = Update(old_, model, Answers(old_, {{1}})[0].checkpoint, 3);
  stream->Submit({.action = Action::kReset}, {{"state_in", MakeTensor({1}, Floats{7})}});
  const Recorded last = Run(stream, {{{2}, {3}}})->answers().back();
  EXPECT_EQ(last.position, 1);
  EXPECT_THAT(last.outputs[kTotal], ElementsAre(30));
  EXPECT_EQ(last.update, OnUpdate::kRestart);
}

// The samples are 1, 2, 3 and so on, so a window shows which it holds.
TEST_F(ResumptionTest, ARestartLosesNoSampleWhateverTheFrames) {
  const std::vector<Frame> frames = {{4, 4}, {4, 2}, {6, 5}, {2, 1}, {7, 3}};
  std::vector<Served> olds, news;
  for (const Frame& frame : frames) {
    olds.push_back(Framed(1, frame));
    news.push_back(Framed(10, frame));
  }
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    const size_t from = random() % frames.size();
    const size_t to = random() % frames.size();
    std::vector<Floats> pieces(12);
    int64_t sent = 0;
    for (Floats& piece : pieces) {
      piece.resize(&piece == &pieces.back() ? 7 : random() % 7);
      for (float& sample : piece) sample = static_cast<float>(++sent);
    }
    const auto before = Answers(olds[from], pieces);
    const size_t first = 1 + random() % 5;
    const size_t next_answer = first + random() % 5;
    auto stream = Update(olds[from], news[to], before[first - 1].checkpoint, next_answer);
    Run(stream, std::span(pieces).subspan(first, next_answer - first));
    EXPECT_THAT(stream->Joined(kEcho), IsEmpty());
    // It goes on by way of its own checkpoint, which may hold more than a hop.
    scheduler_.Close(stream->stream(), true);
    RunAll(scheduler_);
    stream = TestStream::Open(scheduler_, news[to], {.checkpoint = stream->ending()->checkpoint});
    ASSERT_NE(stream, nullptr);

    const auto [window, hop] = frames[to];
    const auto start = static_cast<int64_t>(before[next_answer].position);
    const auto oldest =
        static_cast<int64_t>(before[first].position) - (frames[from].window - frames[from].hop);
    int64_t position = start;
    float total = 0;
    for (const Recorded& answer : Run(stream, std::span(pieces).subspan(next_answer))->answers()) {
      EXPECT_EQ(answer.position, position);
      EXPECT_EQ(answer.update.has_value(), position == start && answer.count > 0);
      for (int64_t i = 0; i < answer.count; ++i) {
        position += hop;
        Floats expected;
        for (int64_t at = position - window; at < position; ++at) {
          expected.push_back(at < 0 || at < oldest ? 0 : static_cast<float>(at + 1));
        }
        total += 10 * std::reduce(expected.begin(), expected.end());
        EXPECT_THAT(std::span(answer.outputs[kEcho]).subspan(i * window, window),
                    testing::ElementsAreArray(expected));
        EXPECT_EQ(answer.outputs[kTotal][i], total);
      }
    }
    EXPECT_LT(sent - position, hop);
  }
}

TEST_F(ResumptionTest, NoChangeToAnOriginGetsPastItsChecks) {
  const Served from = Framed(1, {4, 2});
  const Served to = Framed(2, {6, 3});
  const std::string checkpoint = Answers(from, {{1, 2, 3}})[0].checkpoint;
  for (size_t i = 0; i < from->written_origin.size(); ++i) {
    EXPECT_FALSE(ReadOrigin(from->written_origin.substr(0, i)));
    for (int bit = 0; bit < 8; ++bit) {
      std::string changed = from->written_origin;
      changed[i] ^= 1 << bit;
      const Resume resume = {Distance::kUpdate, ReadOrigin(changed), 2};
      const Verdict verdict = Judge(*to, checkpoint, resume);
      if (!verdict.refusal.ok()) continue;
      const auto memory = ResumeFromCheckpoint(*to, checkpoint, resume, verdict.update);
      if (!memory.ok()) continue;
      EXPECT_GE(PartialHop(*to, *memory), 0);
      EXPECT_GT(memory->replay->hop, 0);
    }
  }
}

TEST_F(ResumptionTest, AReplayThatRunsCutsItsWindowsByTheModelWhateverTheOriginSays) {
  const Served from = Framed(1, {4, 2});
  const Served to =
      Serve(WeightedModel(2, 4), {.frames = {{"x", {4, 2}}}, .on_update = OnUpdate::kKeep});
  Resume resume = {Distance::kUpdate, from->origin, 1};
  resume.origin->inputs[0].hop = 1;
  const std::string checkpoint = BlankCheckpoint(*from);
  const auto stream = TestStream::Open(scheduler_, to,
                                       {.checkpoint = checkpoint,
                                        .resume = &resume,
                                        .update = Judge(*to, checkpoint, resume).update});
  EXPECT_THAT(Run(stream, {{{1, 2, 3}}})->Joined(kEcho), ElementsAre(0, 0, 1, 2));
}

TEST_F(ResumptionTest, ACheckpointOfAFormerFingerprintMayLackState) {
  const Served stateless = Serve(WeightedModel(1), {.model = {.state_mode = StateMode::kNone}});
  StreamMemory memory = NewMemory(*stateless, 0, {}).value();
  memory.position = 5;
  ServedModel model = *old_;
  model.former_fingerprints = {stateless->fingerprint};
  const auto opened = ReadCheckpoint(model, WriteCheckpoint(*stateless, memory));
  ASSERT_EQ(opened.status(), absl::OkStatus());
  EXPECT_EQ(opened->position, 5);
  EXPECT_THAT(opened->state, ElementsAre(0));
}

}  // namespace
}  // namespace runnel
