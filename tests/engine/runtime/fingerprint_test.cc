#include "engine/runtime/fingerprint.h"

#include <gtest/gtest.h>

namespace runnel {
namespace {

// Checkpoints hold the fingerprint, so a change here strands every stream of an earlier release.
TEST(FingerprintTest, IsStable) {
  Analysis analysis;
  analysis.model.graph = std::make_shared<Graph>(Graph{.digest = "0123"});
  analysis.model.pinned = {{"sr", Value::Scalar(16000, DataType::kInt64)},
                           {"gain", Value::Floats({2}, {1, 0.5})}};
  analysis.model.carried = {"GRU_0/h"};
  analysis.info.state = {{.name = "h", .output = "hn"}, {.name = "GRU_0/h"}};
  SetFingerprints(analysis, Precision::kInt8);
  EXPECT_EQ(analysis.info.fingerprint, "48fe0e769bb6d3c43a5d192419af3def");
}

}  // namespace
}  // namespace runnel
