#include "client/cpp/pace_meter.h"

#include <gmock/gmock.h>

namespace runnel::client {
namespace {

class PaceMeterTest : public testing::Test {
 protected:
  // The pace after that many streams have been given that many chunks between them.
  std::optional<float> After(int milliseconds, size_t streams, int chunks, bool full = false) {
    for (int i = 0; i < chunks; ++i) meter_.CountChunk(full);
    now_ += std::chrono::milliseconds(milliseconds);
    meter_.Advance(now_, streams);
    return meter_.pace();
  }

  PaceMeter meter_;
  Clock::time_point now_;
};

TEST_F(PaceMeterTest, CountsEachStreamForAsLongAsItIsOpen) {
  EXPECT_EQ(After(60'000, 0, 0), std::nullopt);
  EXPECT_EQ(After(100, 10, 50), std::nullopt);
  EXPECT_THAT(After(200, 20, 200), testing::Optional(testing::FloatEq(50)));
  EXPECT_EQ(After(300, 20, 0), 0);
}

TEST_F(PaceMeterTest, StatesNothingWhileSendersWaitForRoom) {
  EXPECT_EQ(After(500, 1, 5), 10);
  EXPECT_EQ(After(500, 1, 5, /*full=*/true), std::nullopt);
  EXPECT_EQ(After(500, 1, 0), std::nullopt);
  // It makes up for the pause.
  EXPECT_NEAR(After(500, 1, 8).value_or(0), 10, 1);
}

}  // namespace
}  // namespace runnel::client
