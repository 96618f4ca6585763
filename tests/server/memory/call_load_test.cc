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
  EXPECT_THAT(ChooseCuts(calls, {}, 0), IsEmpty());
  EXPECT_THAT(ChooseCuts(calls, {}, 10 * kMegabyte), ElementsAre(2, 3));
  EXPECT_THAT(ChooseCuts(calls, {}, 100 * kMegabyte), ElementsAre(2, 3, 0));
}

TEST(ChooseCutsTest, BlamesTheIntakeOnConnectionsWithUnreadBytes) {
  const Clock::time_point start;
  const std::vector<CallLoad> calls = {
      {.peer_port = 1, .accepted = start},
      // New and idle.
      {.peer_port = 2, .accepted = start + 9s},
      // Has read all that came.
      {.bytes_read = 50 * kMegabyte, .messages_read = 20'000, .peer_port = 3},
      // These three share a connection.
      {.messages_read = 900, .peer_port = 4, .accepted = start + 8s},
      {.messages_read = 1, .peer_port = 4, .accepted = start + 1s},
      {.messages_read = 1, .receiving = false, .peer_port = 4}};
  const Intake intake{30 * kMegabyte,
                      {{1, 10 * kMegabyte}, {2, 500}, {3, 51 * kMegabyte}, {4, 20 * kMegabyte}}};
  EXPECT_THAT(ChooseCuts(calls, intake, 20 * kMegabyte), ElementsAre(0, 4));
  EXPECT_THAT(ChooseCuts(calls, intake, 100 * kMegabyte), ElementsAre(0, 4, 3));
}

TEST(PeerPortTest, IsZeroForOtherKindsOfPeer) {
  EXPECT_EQ(PeerPort("ipv4:127.0.0.1:51234"), 51234);
  EXPECT_EQ(PeerPort("ipv6:%5B::1%5D:80"), 80);
  EXPECT_EQ(PeerPort("unix:/run/a:1"), 0);
}

}  // namespace
}  // namespace runnel
