#include <algorithm>
#include <tuple>

#include "tests/server/scheduling/overload_simulation.h"

namespace runnel {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;

int64_t CountEnded(const Senders& senders) {
  return std::ranges::count_if(senders, [](const auto& each) { return each->ending.has_value(); });
}

// Of those still open, since the last call.
double WorstMilliseconds(const Senders& senders) {
  Clock::duration worst{};
  for (const auto& sender : senders) {
    if (!sender->ending) worst = std::max(worst, std::exchange(sender->worst, {}));
  }
  return std::chrono::duration<double, std::milli>(worst).count();
}

class OverloadTest : public testing::Test, protected OverloadSimulation {
 protected:
  static constexpr Clock::duration kPeriod = SenderOptions().period;

  // From the next chunk on.
  static void SetPeriod(const Senders& senders, Clock::duration period) {
    for (const auto& sender : senders) {
      const Clock::time_point next = sender->DueAt(sender->sent);
      sender->options.period = period;
      sender->start += next - sender->DueAt(sender->sent);
    }
  }

  // The share of the capacity that the next while puts to use.
  double UseOver(Clock::duration time) {
    const int64_t before = chunks();
    Pass(time);
    return static_cast<double>(chunks() - before) / static_cast<double>(time / kPeriod * kCapacity);
  }

  bool overloaded() { return statistics().overloaded; }
};

TEST_F(OverloadTest, ASpikeIsShedAtOnceAndDelaysOnlyItself) {
  const Senders earlier = Open(kCapacity / 2);
  Pass(1500ms);
  const Senders spike = Open(kCapacity * 3 / 2);
  Pass(200ms);
  EXPECT_THAT(Refusal(), Fails(StatusCode::kResourceExhausted, "overloaded"));
  Pass(3s);
  EXPECT_FALSE(overloaded());
  EXPECT_EQ(CountEnded(earlier), 0);
  EXPECT_LT(WorstMilliseconds(earlier), 10);

  // The newest went, without their backlogs being run, and those left have caught up.
  EXPECT_FALSE(spike.front()->ending);
  const Ending ending = spike.back()->ending.value();
  EXPECT_THAT(ending.status, Fails(StatusCode::kResourceExhausted, "overloaded"));
  EXPECT_NE(ending.checkpoint, "");
  EXPECT_EQ(ending.next_sequence, spike.back()->results);
  EXPECT_GT(spike.back()->failures, 0);
  WorstMilliseconds(spike);
  Pass(200ms);
  EXPECT_LT(WorstMilliseconds(spike), 10);
}

TEST_F(OverloadTest, ReplaysThatItCanCatchUpOnAreNotHandedBack) {
  const Senders earlier = Open(kCapacity / 2);
  Pass(1500ms);
  Open(kCapacity / 4, {.replay = 1s});
  Pass(2s);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_LT(WorstMilliseconds(earlier), 10);
  EXPECT_TRUE(Refusal().ok());
}

TEST_F(OverloadTest, WithNoEarlierStreamsItWaitsAndThenCutsToAboutCapacity) {
  const Senders streams = Open(kCapacity * 2);
  Pass(700ms);
  EXPECT_EQ(CountEnded(streams), 0);
  Pass(3s);
  EXPECT_NEAR(CountEnded(streams), kCapacity * 1.06, kCapacity * 0.06);
}

TEST_F(OverloadTest, LetsStreamsBackInByDegrees) {
  const Senders earlier = Open(kCapacity / 4);
  Pass(1500ms);
  for (int second = 0; second < 10; ++second) {
    Open(kCapacity * 2);
    Pass(1s);
    if (second > 4) {
      EXPECT_NEAR(statistics().streams_open, kCapacity, kCapacity * 0.2);
    }
  }
  EXPECT_EQ(CountEnded(earlier), 0);
  // Though the server has been tried up to its very limit, none has fallen a whole chunk behind.
  EXPECT_LT(WorstMilliseconds(earlier), kPeriod / 1ms);
  SetSlowness(0.5);
  // Once no one is being turned away, only the limit is left.
  Pass(3s);
  EXPECT_EQ(std::ssize(Open(kCapacity)), kCapacity);
}

TEST_F(OverloadTest, NewcomersThatCannotBeHandedBackCostEarlierStreamsNothing) {
  const Senders earlier = Open(kCapacity * 3 / 4);
  Pass(1500ms);
  const Senders spike = Open(kCapacity * 5 / 4, {.resumable = false});
  Pass(2s);
  EXPECT_EQ(Refusal().code(), StatusCode::kResourceExhausted);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_LT(WorstMilliseconds(earlier), 10);
  EXPECT_GT(spike.back()->results, 5);
}

TEST_F(OverloadTest, EstablishedStreamsGoOnlyWhenTheyAreTooManyThemselves) {
  const Senders streams = Open(kCapacity * 3 / 4);
  Pass(1500ms);
  fake_now += 100ms;  // A stall, which they catch up on.
  Pass(1s);
  EXPECT_EQ(CountEnded(streams), 0);
  EXPECT_TRUE(Refusal().ok());

  SetPeriod(streams, kPeriod / 2);
  Pass(6s);
  EXPECT_NEAR(CountEnded(streams), kCapacity * 0.28, kCapacity * 0.03);
  EXPECT_FALSE(overloaded());
  EXPECT_FALSE(streams.front()->ending);
  EXPECT_TRUE(streams.back()->ending);
}

TEST_F(OverloadTest, AFewEstablishedStreamsThatBeginToFloodDelayNoOne) {
  const Senders flood = Open(4);
  Pass(1500ms);
  SetPeriod(flood, kPeriod * 2 / kCapacity);
  Pass(200ms);
  const Senders later = Open(kCapacity / 2);
  Pass(1s);
  EXPECT_EQ(std::ssize(later), kCapacity / 2);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_LT(WorstMilliseconds(later), 10);
}

// Streams past the capacity, in percent, and the calls that they share.
class ExcessTest : public OverloadTest, public testing::WithParamInterface<std::tuple<int, int>> {
 protected:
  ExcessTest() { SetSlowness(1, /*noise=*/0.5); }

  const int excess_ = kCapacity * std::get<0>(GetParam()) / 100;
  const int calls_ = std::get<1>(GetParam());
};

TEST_P(ExcessTest, OnlyTheExcessIsShedAndItReturnsOnceThereIsRoom) {
  const Senders streams = Open(kCapacity + excess_, {.returns = true, .calls = calls_});
  Pass(2s);
  EXPECT_NEAR(handed_back(), excess_ + kCapacity * 0.06, kCapacity * 0.06);
  EXPECT_GT(UseOver(12s), 0.97);
  const Senders oldest(streams.begin(), streams.begin() + kCapacity * 3 / 4);
  EXPECT_EQ(CountEnded(oldest), 0);
  WorstMilliseconds(oldest);
  Pass(2s);
  // A stream that returns now brings 35 ms of work to the call that it shares.
  EXPECT_LT(WorstMilliseconds(oldest), 35 + kPeriod / 1ms);
  EXPECT_LT(handed_back(), excess_ + kCapacity * 0.125);

  // The time that is freed goes to those that waited, from the first moment.
  Close(oldest);
  EXPECT_GT(UseOver(1s), 0.9);
}

INSTANTIATE_TEST_SUITE_P(, ExcessTest,
                         testing::Combine(testing::Values(5, 25, 100), testing::Values(0, 1, 16)));

// Streams of a client library, which all start at once and cannot move.
class LoneReplicaTest : public OverloadTest,
                        public testing::WithParamInterface<std::tuple<int, bool>> {};

TEST_P(LoneReplicaTest, TheExcessIsHandedBackOnceAndNoTimeIsLost) {
  const auto [excess, states_pace] = GetParam();
  SetSlowness(1, /*noise=*/0.5);
  const Senders streams = Open(kCapacity + excess, {.wants_notice = true,
                                                    .returns = true,
                                                    .calls = 1,
                                                    .most_unanswered = 128,
                                                    .chunks = 8s / kPeriod,
                                                    .states_pace = states_pace});
  EXPECT_GT(UseOver(8s), 0.99);
  const auto work = 8000ms * (kCapacity + excess) / kCapacity;
  Pass(work * 21 / 20 - 8s);
  EXPECT_EQ(chunks(), std::ssize(streams) * (8s / kPeriod));
  EXPECT_NEAR(handed_back(), excess + kCapacity * 0.12, kCapacity * 0.04);
  for (const auto& stream : streams) {
    EXPECT_LE(stream->hand_backs, 1);
    if (stream->hand_backs == 0) {
      EXPECT_LT(stream->worst, 2s);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, LoneReplicaTest,
                         testing::Combine(testing::Values(170, 400), testing::Bool()));

TEST_F(OverloadTest, NoStreamIsHandedBackForABacklogThatIsKnownToHaveStoppedGrowing) {
  Open(kCapacity + 170,
       {.wants_notice = true, .calls = 1, .chunks = 4s / kPeriod, .states_pace = true});
  Pass(6s);
  EXPECT_EQ(chunks(), (kCapacity + 170) * (4s / kPeriod));
}

TEST_F(OverloadTest, AStatedPaceShowsAnExcessThatBeganWithReplays) {
  const Senders resumed =
      Open(kCapacity * 3 / 2, {.returns = true, .replay = 1s, .calls = 1, .states_pace = true});
  Pass(3s);
  EXPECT_NEAR(handed_back(), kCapacity * 0.56, kCapacity * 0.06);
}

TEST(SharedDelayTest, WithNoneTheStreamsThatAreKeptAreSoonOnTime) {
  constexpr int kCapacity = OverloadSimulation::kCapacity;
  OverloadSimulation server({.shared_delay = 0s});
  const Senders streams =
      server.Open(kCapacity * 5 / 4, {.wants_notice = true, .returns = true, .calls = 1});
  server.Pass(5s);
  EXPECT_NEAR(server.handed_back(), kCapacity * 0.29, kCapacity * 0.04);
  const Senders oldest(streams.begin(), streams.begin() + kCapacity * 9 / 10);
  EXPECT_LT(WorstMilliseconds(oldest), 300);
}

TEST(SharedDelayTest, WithALongOneNoAnswerIsLaterThanWithNoShedding) {
  const auto worst = [](Limits limits) {
    OverloadSimulation server(limits);
    const Senders streams =
        server.Open(OverloadSimulation::kCapacity * 2, {.wants_notice = true, .calls = 1});
    server.Pass(5s);
    EXPECT_EQ(server.handed_back(), 0);
    return WorstMilliseconds(streams);
  };
  EXPECT_EQ(worst({.shared_delay = 60s}), worst({.overload_wait = 0ms}));
}

TEST_F(OverloadTest, StreamsThatWantNoticeShareAShortOverloadAndNoneIsHandedBack) {
  const Senders streams = Open(kCapacity * 5 / 4, {.wants_notice = true, .calls = 1});
  Pass(5s);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_EQ(streams.front()->notices, 0);
  EXPECT_GE(streams.back()->notices, 4);

  OverloadSimulation never_sheds({.overload_wait = 0ms});
  const Senders same = never_sheds.Open(kCapacity * 5 / 4, {.calls = 1});
  never_sheds.Pass(5s);
  EXPECT_EQ(WorstMilliseconds(streams), WorstMilliseconds(same));
}

TEST_F(OverloadTest, AnExcessThatCannotMoveGoesBeforeItRuinsAll) {
  const Senders streams = Open(kCapacity * 5 / 4, {.wants_notice = true, .calls = 1});
  Pass(35s);
  EXPECT_LT(WorstMilliseconds(streams), 2500);
  EXPECT_NEAR(handed_back(), kCapacity * 0.35, kCapacity * 0.03);
  Pass(1s);
  EXPECT_LT(WorstMilliseconds(streams), 10);
}

TEST_F(OverloadTest, ALastingExcessIsHandedBackOnceAndTheWorkerStaysBusy) {
  SetSlowness(1, /*noise=*/0.5);
  const Senders streams = Open(
      kCapacity * 5 / 4,
      {.wants_notice = true, .returns = true, .calls = 1, .most_unanswered = 256, .chunks = 500});
  EXPECT_GT(UseOver(19s), 0.98);
  const Senders oldest(streams.begin(), streams.begin() + kCapacity * 3 / 4);
  EXPECT_EQ(CountEnded(oldest), 0);
  EXPECT_LT(WorstMilliseconds(oldest), 2000);
  Pass(7s);
  EXPECT_EQ(chunks(), std::ssize(streams) * 500);
  EXPECT_LT(handed_back(), kCapacity * 0.4);
}

TEST_F(OverloadTest, AnExcessThatCanMoveIsAskedToAndNoMore) {
  const Senders streams =
      Open(kCapacity * 5 / 4, {.wants_notice = true, .can_move = true, .calls = 1});
  Pass(8s);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_NEAR(CountEnded(streams), kCapacity * 0.3, kCapacity * 0.05);
  EXPECT_LT(WorstMilliseconds(streams), 400);
  EXPECT_FALSE(overloaded());
}

TEST_F(OverloadTest, AnExcessThatFillsItsClientsWindowsIsStillKnown) {
  const Senders streams = Open(kCapacity * 3, {.wants_notice = true, .most_unanswered = 24});
  Pass(4s);
  EXPECT_NEAR(handed_back(), kCapacity * 2.1, kCapacity * 0.05);
}

TEST_F(OverloadTest, StreamsThatReturnOnlyToFinishKeepTheWorkerBusy) {
  // Twelve seconds of work.
  const Senders streams = Open(kCapacity * 3, {.returns = true, .calls = 1, .chunks = 100});
  Pass(14s);
  EXPECT_GT(handed_back(), kCapacity);
  EXPECT_EQ(chunks(), kCapacity * 3 * 100);
}

TEST_F(OverloadTest, CostlyNewcomersAreShedByWhatTheyCost) {
  const Senders earlier = Open(kCapacity / 2);
  Pass(1500ms);
  // There is room for 100.
  const Senders costly = Open(150, {.cost = 2, .wants_notice = true, .calls = 1});
  Pass(5s);
  EXPECT_EQ(CountEnded(earlier), 0);
  EXPECT_NEAR(CountEnded(costly), 55, 5);
}

TEST_F(OverloadTest, ReplaysThatFlowControlHidesAreNotHandedBack) {
  Open(kCapacity / 2);
  Pass(1500ms);
  const Senders resumed = Open(kCapacity / 4, {.replay = 1500ms, .calls = 1});
  Pass(3s);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_FALSE(overloaded());
}

TEST_F(OverloadTest, ALongStallThatFlowControlHidesCostsNoStream) {
  Open(kCapacity * 3 / 4, {.calls = 1});
  Pass(2s);
  fake_now += 1s;
  Pass(5s);
  EXPECT_EQ(handed_back(), 0);
  EXPECT_FALSE(overloaded());
}

TEST_F(OverloadTest, AnExcessWhosePaceNeverShowsIsFoundByTrial) {
  const Senders resumed = Open(kCapacity * 3 / 2, {.returns = true, .replay = 1s, .calls = 1});
  Pass(15s);
  EXPECT_NEAR(CountEnded(resumed), kCapacity * 0.7, kCapacity * 0.2);
}

TEST_F(OverloadTest, StreamsReturnAsSoonAsTheWorkerIsQuickAgain) {
  const Senders streams = Open(kCapacity * 3 / 4, {.returns = true, .calls = 1});
  Pass(2s);
  SetSlowness(2);
  Pass(2s);
  EXPECT_NEAR(CountEnded(streams), kCapacity * 0.28, kCapacity * 0.04);
  const int64_t shed = handed_back();
  SetSlowness(1);
  Pass(400ms);
  EXPECT_LT(CountEnded(streams), shed);
  EXPECT_GT(UseOver(2s), 0.85);
  Pass(3s);
  EXPECT_EQ(CountEnded(streams), 0);
  EXPECT_EQ(handed_back(), shed);
}

}  // namespace
}  // namespace runnel
