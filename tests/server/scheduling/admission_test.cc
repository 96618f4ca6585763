// Loads that the overload simulation's senders do not make.
#include "server/scheduling/admission.h"

#include <gtest/gtest.h>

#include <cmath>
#include <optional>

namespace runnel {
namespace {

// The workers start 1,000 requests between checks, and 200 streams have sent twice that.
class AdmissionTest : public testing::Test {
 protected:
  void SetUp() override {
    Load load = Busy(200);
    load.lagging = 200;
    load.turns = load.begun_late = load.begun;
    load.submitted = 2000;
    Cut cut;
    for (int check = 0; check < 100 && cut.share == 0; ++check) cut = admission_.Check(load);
    ASSERT_NEAR(cut.share, 0.55, 0.01);
    admission_.Hold(90);
  }

  static Load Busy(int64_t open) {
    return {.elapsed = Admission::kCheckInterval,
            .busy = Admission::kCheckInterval,
            .saturated = true,
            .open = open,
            .submitted = 1000,
            .begun = 1000};
  }

  // The streams that were kept, which send 10 requests each and work off their backlogs.
  static Load CatchingUp() {
    Load load = Busy(90);
    load.lagging = 90;
    load.turns = 500;
    load.begun_late = load.begun;
    load.submitted = 900;
    return load;
  }

  Admission admission_{Limits{}};
};

TEST_F(AdmissionTest, AClientThatTakesAllSpareTimeDoesNotKeepOthersOut) {
  int64_t open = 90;
  for (int check = 0; check < 200; ++check) {
    admission_.Check(Busy(open));
    while (admission_.Admit(open)) ++open;
  }
  EXPECT_GT(open, 95);
}

TEST_F(AdmissionTest, AMomentWithoutWorkAfterACutLetsNoOneBackIn) {
  Load dry = CatchingUp();
  dry.saturated = false;
  admission_.Check(dry);
  EXPECT_FALSE(admission_.Admit(90));
}

TEST_F(AdmissionTest, ABurstThatHasPassedIsNotTakenForThePace) {
  for (int check = 0; check < 47; ++check) {
    Load load = CatchingUp();
    if (check == 32) load.submitted *= 5;
    admission_.Check(load);
    // As notices do, every 0.8 s.
    if (check == 30) admission_.Hold(90);
  }
  EXPECT_EQ(admission_.Check(CatchingUp()).share, 0);
}

TEST_F(AdmissionTest, StreamsThatCloseWithABacklogDoNotMakeTheRestLookCostly) {
  // Flow control hides that they have stopped sending, for so long that a guess is nearly due.
  Load load = CatchingUp();
  load.throttled = true;
  load.submitted = load.begun;
  Admission twin = admission_;
  int checks = 0;
  while (twin.Check(load).share == 0) ASSERT_LT(++checks, 1000);
  for (int check = 0; check < checks; ++check) admission_.Check(load);
  load.open = 5;
  EXPECT_EQ(admission_.Check(load).share, 0);
  admission_.Check({.elapsed = Admission::kCheckInterval});
  EXPECT_GT(admission_.allowed(), 70);
}

TEST_F(AdmissionTest, StreamsThatReturnOnlyToFinishAreReplacedBeforeTheLastHas) {
  Load load = Busy(80);
  load.resumed = true;
  admission_.Check(load);
  EXPECT_FALSE(admission_.Admit(79));
  EXPECT_TRUE(admission_.Admit(20));
}

TEST(LoadHistoryTest, NoFewRequestsCanRaiseTheStatedPace) {
  const auto pace_with = [](int honest, int others, std::optional<float> theirs) {
    Load load{.elapsed = Admission::kCheckInterval};
    for (int i = 0; i < honest + others; ++i) load.CountSubmitted(i < honest ? 50 : theirs);
    LoadHistory history;
    history.Add(load);
    return history.Last(1).stated_pace.value_or(-1);
  };
  for (const float odd : {1e38F, INFINITY, NAN, -1e-30F, 1e-44F, 0.0F}) {
    EXPECT_NEAR(pace_with(99, 1, odd), 50, 1) << odd;
  }
  EXPECT_EQ(pace_with(50, 50, std::nullopt), -1);
  EXPECT_EQ(pace_with(0, 0, std::nullopt), -1);
}

TEST_F(AdmissionTest, AServerThatHasEmptiedTakesManyAtOnce) {
  for (int check = 0; check < 6; ++check) {
    EXPECT_FALSE(admission_.Admit(50'000));
    admission_.Check({.elapsed = Admission::kCheckInterval});
  }
  EXPECT_TRUE(admission_.Admit(1000));
}

}  // namespace
}  // namespace runnel
