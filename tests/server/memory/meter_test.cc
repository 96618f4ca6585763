#include "server/memory/meter.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/support/model_calls.h"

namespace runnel {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

class MemoryMeterTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!kAllocationsAreMetered) GTEST_SKIP() << "a sanitizer has operator new";
  }
};

TEST_F(MemoryMeterTest, RefusesTheBlockThatWouldPassTheLimit) {
  const auto budget = std::make_shared<MemoryBudget>(100 * kMebibyte);
  MemoryMeter meter(budget, MemoryUse::kCompiling);
  const std::string kept(10 * kMebibyte, 'k');
  for (int i = 0; i < 3; ++i) EXPECT_EQ(std::string(70 * kMebibyte, 'f').back(), 'f');
  EXPECT_THROW(std::string(81 * kMebibyte, 'r').clear(), Stopped);
  EXPECT_NEAR(meter.wanted(), 91 * kMebibyte, kMebibyte / 8.0);

  const MemoryCharge charge = meter.Keep(MemoryUse::kPlans);
  EXPECT_NEAR(budget->held(MemoryUse::kPlans), 10 * kMebibyte, kMebibyte / 8.0);
  EXPECT_EQ(budget->held(MemoryUse::kCompiling), 0);
}

TEST_F(MemoryMeterTest, SmallBlocksAreGivenButAskTheWorkToStop) {
  MemoryMeter meter(std::make_shared<MemoryBudget>(kMebibyte), MemoryUse::kCompiling);
  std::vector<std::string> blocks(128);
  int given = 0;
  while (!meter.ShouldStop()) blocks.at(given++).resize(16 << 10);
  EXPECT_NEAR(given, 0.9 * 64, 3);
}

// Has enough names and weights for the compiler's tables to be large blocks.
std::string ManyNodes() {
  OnnxBuilder model;
  std::string value = model.Input("x", {kAnySize, 1, 128});
  for (int i = 0; i < 400; ++i) value = model.Node("Mul", {value, model.Weights({128})});
  model.Output("y",
               model.Node("GRU", {value, model.Weights({1, 192, 128}), model.Weights({1, 192, 64})},
                          {{"hidden_size", 64}}));
  return model.Bytes();
}

// Refuses each large block in turn, and heeds nothing else.
TEST_F(MemoryMeterTest, LoadingAndCompilingSurviveTheRefusalOfAnyBlock) {
  struct BlockMeter final : MemoryMeter {
    using MemoryMeter::MemoryMeter;
    bool ShouldStop() override { return false; }
  };
  const std::string onnx = ManyNodes();
  const Tensors chunk = {NoiseTensor({9, 1, 128})};
  const auto budget = std::make_shared<MemoryBudget>(INT64_MAX);
  int refusals = 0;
  for (int given = 0;; given += 1 + given / 16, ++refusals) {
    int asked = 0;
    const BlockMeter meter(budget, MemoryUse::kCompiling, [&] { return ++asked > given; });
    const auto model = Model::Parse(onnx, kAsIs);
    const absl::Status status =
        model.ok() ? (*model)->Prepare(ViewsOf(chunk)).status() : model.status();
    if (asked <= given) {
      ASSERT_TRUE(status.ok()) << status;
      break;
    }
    // A sort makes do without its buffer.
    ASSERT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << status;
  }
  EXPECT_GT(refusals, 10);
}

}  // namespace
}  // namespace runnel
