// What a list says of streams that wait, and that it stays right while they come and go.
#include "server/scheduling/stream_directory.h"

#include <atomic>
#include <thread>

#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using namespace std::chrono_literals;

std::vector<StreamStatus> Listed(Scheduler& scheduler, const StreamFilter& filter = {}) {
  return scheduler.directory().List(filter, Clock::time_point::min(), SIZE_MAX).streams;
}

TEST(StreamDirectory, LagIsTheLongerOfTheOldestWaitAndARecentOne) {
  Scheduler scheduler({.now = [] { return fake_now; }});
  const auto model = Serve(SummingModel());
  const auto quiet = TestStream::Open(scheduler, model, {.label = "quiet"});
  const auto late = TestStream::Open(scheduler, model, {.label = "late"});
  late->Send({1, 2}, {1, 2});
  fake_now += 9ms;
  late->Send({1, 2}, {1, 2});
  EXPECT_TRUE(Listed(scheduler, {.lagging = true}).empty());

  fake_now += 21ms;
  ASSERT_EQ(Listed(scheduler, {.lagging = true}).size(), 1);
  EXPECT_EQ(Listed(scheduler).at(1).backlog.queued, 2);
  EXPECT_EQ(Listed(scheduler).at(1).backlog.lag, 30ms);

  RunAll(scheduler);
  const StreamStatus served = Listed(scheduler, {.lagging = true}).at(0);
  EXPECT_EQ(served.label, "late");
  EXPECT_EQ(served.position, 2);
  EXPECT_EQ(served.backlog.queued, 0);
  EXPECT_EQ(served.backlog.lag, 21ms);
  fake_now += 1min;
  EXPECT_TRUE(Listed(scheduler, {.lagging = true}).empty());
}

TEST(StreamDirectory, ALabelThatIsNotUtf8IsRefused) {
  Scheduler scheduler;
  const auto model = Serve(SummingModel());
  for (const char* label : {"\xFF", "\xED\xA0\x80"}) {
    absl::Status refusal;
    TestStream::Open(scheduler, model, {.label = label}, &refusal);
    EXPECT_THAT(refusal, Fails(absl::StatusCode::kInvalidArgument, "not UTF-8"));
  }
  EXPECT_TRUE(Listed(scheduler).empty());
}

TEST(StreamDirectory, AListLetsGoOfTheLocksAsItGoes) {
  Scheduler scheduler;
  const auto model = Serve(SummingModel());
  std::vector<std::shared_ptr<TestStream>> streams(1000);
  for (auto& stream : streams) stream = TestStream::Open(scheduler, model);
  // Closing takes both locks. The last is gone before the list comes to it.
  const auto close_last = [&](const std::string& /*caller*/) {
    scheduler.Close(streams.back()->stream());
    RunAll(scheduler);
    return true;
  };
  EXPECT_EQ(Listed(scheduler, {.takes_caller = close_last}).size(), streams.size() - 1);
}

TEST(StreamDirectory, LastingStreamsAreListedWhileOthersFailAndEnd) {
  Scheduler scheduler;
  const auto model = Serve(SummingModel());
  std::vector<std::shared_ptr<TestStream>> lasting(200);
  for (auto& stream : lasting) stream = TestStream::Open(scheduler, model, {.label = "lasting"});
  std::atomic<bool> done = false;
  std::thread churn([&] {
    for (const auto& each : lasting) {
      const auto brief = TestStream::Open(scheduler, model);
      each->Send({1, 2}, {1, 2});
      brief->Send({1, 2, 3});
      scheduler.Close(brief->stream());
      RunAll(scheduler);
    }
    done = true;
  });
  while (!done) {
    for (const auto& failing : Listed(scheduler, {.failing = true})) EXPECT_EQ(failing.label, "");
    EXPECT_EQ(Listed(scheduler, {.part_of_label = "lasting"}).size(), lasting.size());
  }
  churn.join();
  EXPECT_EQ(Listed(scheduler).size(), lasting.size());
}

}  // namespace
}  // namespace runnel
