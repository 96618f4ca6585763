#include "engine/supervisor.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <memory>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

struct CountingSupervisor final : Supervisor {
  bool ShouldStop() override { return ++asked > patience; }
  std::shared_ptr<const void> PlanReceipt() override { return receipt; }

  int64_t patience = std::numeric_limits<int64_t>::max();
  int64_t asked = 0;
  std::shared_ptr<const void> receipt = std::make_shared<int>();
};

Tensors ChunkOfLength(int64_t steps) { return {NoiseTensor({steps, 1, kWidth})}; }

TEST(SupervisorTest, CompileStoppedAtAnyPointLeavesTheModelWhole) {
  const auto model = LoadOrThrow(SequenceGru(), kAsIs);
  int64_t stops = 0;
  for (;; ++stops) {
    CountingSupervisor supervisor;
    supervisor.patience = stops;
    const absl::Status status = model->Prepare(ViewsOf(ChunkOfLength(5))).status();
    if (status.ok()) break;
    ASSERT_TRUE(absl::IsResourceExhausted(status)) << status;
    ASSERT_EQ(supervisor.asked, stops + 1);
  }
  EXPECT_GT(stops, 3);
  EXPECT_EQ(RunOne(*model, ChunkOfLength(5))[0].bytes,
            RunOne(*LoadOrThrow(SequenceGru(), kAsIs), ChunkOfLength(5))[0].bytes);
}

TEST(SupervisorTest, OnlyIdlePlansWithReceiptsAreDroppedOldestFirst) {
  const auto model = LoadOrThrow(SequenceGru(), kAsIs);
  const auto prepare = [&](int64_t steps) {
    return *model->Prepare(ViewsOf(ChunkOfLength(steps)));
  };
  const std::weak_ptr<const ChunkPlan> unsupervised = prepare(1);
  const CountingSupervisor supervisor;
  const std::shared_ptr<const ChunkPlan> held = prepare(2);
  const std::weak_ptr<const ChunkPlan> older = prepare(3);
  const std::weak_ptr<const ChunkPlan> newer = prepare(4);
  EXPECT_EQ(supervisor.receipt.use_count(), 1 + 3);

  EXPECT_TRUE(model->DropIdlePlan());
  EXPECT_TRUE(older.expired());
  EXPECT_FALSE(newer.expired());
  EXPECT_TRUE(model->DropIdlePlan());
  EXPECT_FALSE(model->DropIdlePlan());
  EXPECT_FALSE(unsupervised.expired());
  EXPECT_EQ(supervisor.receipt.use_count(), 1 + 1);
}

}  // namespace
}  // namespace runnel
