#include <gtest/gtest.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "server/scheduling/scheduler.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using namespace std::chrono_literals;

// Streams take turns to send, each once in a `period`, to a worker that waits as it is told to.
class BatchWaitTest : public testing::Test {
 protected:
  struct Outcome {
    Clock::duration longest_wait{0};
    int batches = 0;
  };

  Outcome Drive(Scheduler& scheduler, int count, Clock::duration period, Clock::duration time) {
    while (std::ssize(streams_) < count) streams_.push_back(TestStream::Open(scheduler, model_));
    Outcome outcome;
    Clock::time_point start = Clock::time_point::max();
    for (int64_t sent = 0; sent < time * count / period; ++sent) {
      streams_[sent % count]->Send({1, 2}, {1, 2});
      if (start == Clock::time_point::max()) {
        start = scheduler.NextBatchStart();
        outcome.longest_wait = std::max(outcome.longest_wait, start - fake_now);
      }
      const Clock::time_point next = fake_now + period / count;
      if (start <= next) {
        fake_now = std::exchange(start, Clock::time_point::max());
        RunAll(scheduler);
        ++outcome.batches;
      }
      fake_now = next;
    }
    RunAll(scheduler);
    return outcome;
  }

  std::shared_ptr<const ServedModel> model_ = Serve(SummingModel());
  Scheduler scheduler_{{.limits = {.batch_wait = 2ms}, .now = [] { return fake_now; }}};
  std::vector<std::shared_ptr<TestStream>> streams_;
};

TEST_F(BatchWaitTest, ManyPacedStreamsShareBatchesWithinTheBound) {
  Drive(scheduler_, 200, 20ms, 100ms);
  const Outcome outcome = Drive(scheduler_, 200, 20ms, 100ms);
  EXPECT_NEAR(outcome.batches, 50, 2);
  EXPECT_LE(outcome.longest_wait, 2ms);
}

TEST_F(BatchWaitTest, AFewPacedStreamsNeverWait) {
  EXPECT_EQ(Drive(scheduler_, 20, 20ms, 400ms).longest_wait, 0ms);
}

TEST_F(BatchWaitTest, StreamsThatSendAsSoonAsTheyAreAnsweredNeverWait) {
  EXPECT_EQ(Drive(scheduler_, 8, 1ms, 150ms).longest_wait, 0ms);
}

TEST_F(BatchWaitTest, AStreamThatIsLeftAloneNeverWaits) {
  Drive(scheduler_, 200, 20ms, 100ms);
  for (size_t i = 1; i < streams_.size(); ++i) scheduler_.Close(streams_[i]->stream());
  RunAll(scheduler_);
  EXPECT_EQ(Drive(scheduler_, 1, 500us, 20ms).longest_wait, 0ms);
}

TEST_F(BatchWaitTest, ABoundOfZeroNeverWaits) {
  Scheduler scheduler({.limits = {.batch_wait = 0ms}, .now = [] { return fake_now; }});
  EXPECT_EQ(Drive(scheduler, 200, 20ms, 100ms).longest_wait, 0ms);
}

}  // namespace
}  // namespace runnel
