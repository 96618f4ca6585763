#include "server/scheduling/scheduler.h"

#include <thread>

#include "tests/support/process.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;
using Streams = std::vector<std::shared_ptr<TestStream>>;

class SchedulerTest : public testing::Test {
 protected:
  Streams OpenMany(int count, const OpenOptions& options = {}) {
    Streams streams(count);
    for (auto& stream : streams) stream = TestStream::Open(scheduler_, model_, options);
    return streams;
  }

  absl::Status Refusal() {
    absl::Status status;
    TestStream::Open(scheduler_, model_, {}, &status);
    return status;
  }

  void SweepAfter(Clock::duration time) {
    RunAll(scheduler_);
    fake_now += time;
    scheduler_.Sweep();
    RunAll(scheduler_);
  }

  std::shared_ptr<const ServedModel> model_ = Serve(SummingModel());
  Scheduler scheduler_{{.limits = {.streams = 1000}, .now = [] { return fake_now; }}};
};

TEST_F(SchedulerTest, RunsWhatIsReadyAsOneBatch) {
  const Streams streams = OpenMany(40);
  for (const auto& stream : streams) stream->Send({1, 2}, {1, 2});
  Worker worker(scheduler_);
  EXPECT_TRUE(worker.RunBatch());
  EXPECT_FALSE(worker.RunBatch());
  EXPECT_EQ(scheduler_.statistics().ForModel("model").batch_size.sum(), 40);
}

TEST_F(SchedulerTest, AStreamThatKeepsPaceGoesAheadOfAFlood) {
  const Streams flood = OpenMany(900);
  for (int i = 0; i < 4; ++i) {
    for (const auto& stream : flood) stream->Send({1, 2}, {1, 2});
  }
  Worker worker(scheduler_);
  while (flood.back()->answers().empty()) worker.RunBatch();
  worker.RunBatch();
  const auto polite = OpenMany(1).front();
  polite->Send({1, 2}, {1, 2});
  const Counter& answered = scheduler_.statistics().ForModel("model").chunks;
  const int64_t before = answered;
  worker.RunBatch();
  EXPECT_EQ(polite->answers().size(), 1);
  EXPECT_EQ(answered, before + 1);
}

TEST_F(SchedulerTest, RefusesStreamsPastTheLimitUntilOneCloses) {
  const Streams streams = OpenMany(1000);
  EXPECT_THAT(Refusal(), Fails(StatusCode::kResourceExhausted, "limit of 1000"));
  scheduler_.Close(streams[0]->stream());
  RunAll(scheduler_);
  EXPECT_TRUE(Refusal().ok());
}

TEST_F(SchedulerTest, TheEndOfADrainTradesEveryBacklogForACheckpoint) {
  const Streams streams = OpenMany(2);
  for (const auto& stream : streams) stream->Send({1, 2}, {1, 2});
  scheduler_.Close(streams[0]->stream());
  scheduler_.Drain();
  EXPECT_EQ(scheduler_.EndDrain(), 2);
  RunAll(scheduler_);
  for (const auto& stream : streams) {
    const Ending ending = stream->ending().value();
    EXPECT_EQ(ending.status.code(), StatusCode::kUnavailable);
    EXPECT_EQ(ending.next_sequence, 0);
    EXPECT_FALSE(ending.checkpoint.empty());
  }
}

TEST_F(SchedulerTest, DrainAnswersWhatWasAcceptedAndThenHandsBack) {
  const auto stream = OpenMany(1).front();
  stream->Send({1, 2}, {1, 2});
  scheduler_.Drain();
  EXPECT_FALSE(stream->Send({1, 2}, {1, 2}));
  EXPECT_EQ(Refusal().code(), StatusCode::kUnavailable);
  RunAll(scheduler_);
  const Ending ending = stream->ending().value();
  EXPECT_EQ(ending.status.code(), StatusCode::kUnavailable);
  EXPECT_EQ(ending.next_sequence, 1);

  Scheduler other;
  const auto resumed = TestStream::Open(other, model_, {.checkpoint = ending.checkpoint});
  resumed->Send({1, 2}, {1, 2}, 1);
  RunAll(other);
  EXPECT_EQ(resumed->Joined(1), Floats{6});
}

TEST_F(SchedulerTest, EndsIdleStreamsWithACheckpoint) {
  const Streams streams = OpenMany(2);
  SweepAfter(9min);
  streams[0]->Send({1, 2}, {1, 2});
  EXPECT_FALSE(streams[1]->ending());
  SweepAfter(1min);
  EXPECT_FALSE(streams[0]->ending());
  EXPECT_THAT(streams[1]->ending().value().status,
              Fails(StatusCode::kDeadlineExceeded, "idle for 600 s"));
  EXPECT_NE(streams[1]->ending().value().checkpoint, "");
}

TEST(SchedulerLanesTest, WorkersNeitherCompileNorRunLongChunks) {
  Scheduler scheduler({.protect_latency = true});
  const auto model = Serve(GruModel(64, 1, kAnySize));
  const auto stream = TestStream::Open(scheduler, model);
  Worker worker(scheduler);
  for (size_t sent = 1; sent <= 2; ++sent) {
    stream->Send(Floats(4 * 2000, 0.5F), {2000, 1, 4});
    // Each batch only passes it on: the first chunk to the compiler too. No worker runs after that,
    // yet the answer comes.
    for (int batch = 0; batch < (sent == 1 ? 2 : 1); ++batch) {
      ASSERT_TRUE(Eventually([&] { return worker.RunBatch(); }));
    }
    ASSERT_TRUE(Eventually([&] { return stream->answers().size() == sent; }));
    EXPECT_TRUE(stream->answers().back().status.ok());
  }
}

TEST(SchedulerThreadsTest, StreamsGetTheSameBitsAmongManyThreadsAsAlone) {
  const auto model = Serve(GruModel(8, 1, kAnySize));
  const auto send_all = [](TestStream& stream, int seed) {
    for (int chunk = 0; chunk < 30; ++chunk) {
      const int steps = 1 + (seed + chunk) % 5;
      stream.Send(Floats(4 * steps, static_cast<float>(seed + chunk) / 50), {steps, 1, 4});
    }
  };
  Scheduler scheduler({.workers = 3, .protect_latency = true});
  Streams streams(60);
  {
    const auto work = [&](const std::stop_token& stop) {
      Worker worker(scheduler);
      while (!stop.stop_requested()) {
        if (!worker.RunBatch()) std::this_thread::sleep_for(1ms);
      }
    };
    const std::array workers = {std::jthread(work), std::jthread(work), std::jthread(work)};
    for (int i = 0; i < std::ssize(streams); ++i) {
      streams[i] = TestStream::Open(scheduler, model, {.checkpoint_interval = 7});
      send_all(*streams[i], i);
      if (i % 4 == 0) scheduler.Cancel(streams[i]->stream());
      scheduler.Sweep();
    }
    scheduler.Drain();
    ASSERT_TRUE(Eventually([&] { return scheduler.statistics().streams_open == 0; }));
  }
  for (int i = 0; i < std::ssize(streams); ++i) {
    EXPECT_EQ(streams[i]->answers().size(), 30);
    if (i % 4 == 0) continue;
    Scheduler quiet;
    const auto alone = TestStream::Open(quiet, model);
    send_all(*alone, i);
    RunAll(quiet);
    EXPECT_EQ(streams[i]->Joined(0), alone->Joined(0)) << i;
  }
}

TEST(HistogramTest, CountsEachValueUnderItsBound) {
  static constexpr std::array<int64_t, 2> kBounds = {10, 20};
  Histogram histogram(kBounds);
  histogram.Add(std::vector<int64_t>{1, 10, 11, 20, 10, 21, 99});
  EXPECT_THAT(std::vector<int64_t>(histogram.counts().begin(), histogram.counts().end()),
              testing::ElementsAre(3, 2, 2));
  EXPECT_EQ(histogram.sum(), 172);
  EXPECT_EQ(histogram.Quantile(0.5), 20);
}

}  // namespace
}  // namespace runnel
