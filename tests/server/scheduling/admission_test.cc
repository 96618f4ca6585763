// Loads that the overload simulation's senders do not make.
#include "server/scheduling/admission.h"

#include <gtest/gtest.h>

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

TEST_F(AdmissionTest, AServerThatHasEmptiedTakesManyAtOnce) {
  for (int check = 0; check < 6; ++check) {
    EXPECT_FALSE(admission_.Admit(50'000));
    admission_.Check({.elapsed = Admission::kCheckInterval});
  }
  EXPECT_TRUE(admission_.Admit(1000));
}

}  // namespace
}  // namespace runnel
