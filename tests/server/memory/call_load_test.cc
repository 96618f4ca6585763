#include "server/rpc/call_load.h"

#include <gmock/gmock.h>

#include <vector>

#include "server/rpc/sockets.h"

namespace runnel {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr int64_t kMegabyte = 1'000'000;

TEST(ChooseCutsTest, TakesTheLargestUntilEnoughIsFreed) {
  const std::vector<CallLoad> calls = {{.queued_bytes = 2 * kMegabyte},
                                       {.queued_bytes = 1000},
                                       {.queued_bytes = 9 * kMegabyte},
                                       {.queued_bytes = 5 * kMegabyte}};
  EXPECT_THAT(ChooseCuts(calls, {}, {}), IsEmpty());
  EXPECT_THAT(ChooseCuts(calls, {}, {10 * kMegabyte}), ElementsAre(2, 3));
  EXPECT_THAT(ChooseCuts(calls, {}, {100 * kMegabyte}), ElementsAre(2, 3, 0));
}

TEST(ChooseCutsTest, BlamesTheIntakeOnConnectionsWithUnreadBytes) {
  const Clock::time_point now = Clock::now();
  const std::vector<CallLoad> calls = {
      {.peer_port = 1, .accepted = now - 9s},
      // New and idle.
      {.peer_port = 2, .accepted = now - 1s},
      // Has read all that came.
      {.bytes_read = 50 * kMegabyte, .messages_read = 20, .peer_port = 3},
      // These share a connection.
      {.messages_read = 900, .peer_port = 4, .accepted = now - 1s},
      {.peer_port = 4, .accepted = now - 1ms},
      {.peer_port = 4, .accepted = now - 90ms},
      {.messages_read = 1, .peer_port = 4, .accepted = now - 2s},
      {.messages_read = 1, .receiving = false, .peer_port = 4}};
  const Intake intake{
      50 * kMegabyte,
      {{1, 10 * kMegabyte}, {2, 500}, {3, 50 * kMegabyte + 999}, {4, 40 * kMegabyte}}};
  EXPECT_THAT(ChooseCuts(calls, intake, {20 * kMegabyte, 0, now}), ElementsAre(6, 0));
  EXPECT_THAT(ChooseCuts(calls, intake, {99 * kMegabyte, 0, now}), ElementsAre(6, 0, 5, 4));
  EXPECT_THAT(ChooseCuts(calls, intake, {99 * kMegabyte, 41 * kMegabyte, now}),
              ElementsAre(6, 0, 5, 4, 3));
}

TEST(ChooseCutsTest, AYoungStreamOfSmallChunksOutlastsAFloodWithNoWholeMessageYet) {
  const Clock::time_point now = Clock::now();
  for (const int64_t messages : {2, 7}) {
    const std::vector<CallLoad> calls = {
        {.bytes_read = 200, .messages_read = messages, .peer_port = 1, .accepted = now - 80ms},
        {.peer_port = 1, .accepted = now - 60ms},
        {.peer_port = 1, .accepted = now - 50ms}};
    const Intake intake{30 * kMegabyte, {{1, 30 * kMegabyte}}};
    EXPECT_THAT(ChooseCuts(calls, intake, {20 * kMegabyte, 0, now}), ElementsAre(1, 2));
  }
}

TEST(ChooseCutsTest, ACallThatJoinsAFloodedConnectionIsSparedWithinTheLimit) {
  const Clock::time_point now = Clock::now();
  for (const int64_t messages : {0, 1}) {
    const std::vector<CallLoad> calls = {
        {.peer_port = 1, .accepted = now - 3s},
        {.bytes_read = 20 * messages,
         .messages_read = messages,
         .peer_port = 1,
         .accepted = now - 900ms},
        // Alone on its connection, so the unread bytes there are its own.
        {.peer_port = 2, .accepted = now - 950ms}};
    const Intake intake{30 * kMegabyte, {{1, 20 * kMegabyte}, {2, 10 * kMegabyte}}};
    Shortage shortage = {.bytes = 99 * kMegabyte, .now = now, .short_since = now - 2s};
    EXPECT_THAT(ChooseCuts(calls, intake, shortage), ElementsAre(0, 2));
    shortage.past_limit = 1;
    EXPECT_THAT(ChooseCuts(calls, intake, shortage), ElementsAre(0, 2, 1));
  }
}

TEST(PeerPortTest, IsZeroForOtherKindsOfPeer) {
  EXPECT_EQ(PeerPort("ipv4:127.0.0.1:51234"), 51234);
  EXPECT_EQ(PeerPort("ipv6:%5B::1%5D:80"), 80);
  EXPECT_EQ(PeerPort("unix:/run/a:1"), 0);
}

}  // namespace
}  // namespace runnel
