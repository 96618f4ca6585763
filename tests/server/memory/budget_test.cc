#include "server/memory/budget.h"

#include <gtest/gtest.h>

#include <memory>

#include "server/memory/process_memory.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

TEST(MemoryBudgetTest, PromisesCountBesideWhatIsResidentUntilTheyAreSettled) {
  int64_t resident = 100;
  const auto budget = std::make_shared<MemoryBudget>(1000, [&] { return resident; });
  MemoryCharge state(budget, MemoryUse::kState);
  EXPECT_FALSE(state.Promise(701, MemoryLevel::kNewStreams));
  ASSERT_TRUE(state.Promise(600, MemoryLevel::kNewStreams));

  resident += 150;  // No one was charged for this.
  MemoryCharge chunk(budget, MemoryUse::kWorking);
  EXPECT_FALSE(chunk.Promise(51, MemoryLevel::kLargeWork));
  EXPECT_EQ(budget->used(), 850);

  resident += 600;
  state.Settle(600);
  ASSERT_TRUE(chunk.Promise(50, MemoryLevel::kLargeWork));
  EXPECT_EQ(budget->used(), 900);
  EXPECT_EQ(budget->held(MemoryUse::kState), 600);

  state = std::move(chunk);
  EXPECT_EQ(budget->held(MemoryUse::kState), 0);
  state.Release();
  EXPECT_EQ(budget->held(MemoryUse::kWorking), 0);
}

TEST(DefaultMemoryLimitTest, IsMostOfTheTightestGroupInVersion2) {
  const TemporaryFolder root;
  const int64_t of_machine = DefaultMemoryLimit(root.Path());
  EXPECT_GT(of_machine, ResidentBytes());
  root.Write("proc/self/cgroup", "0::/pods/pod/container\n");
  root.Write("sys/fs/cgroup/pods/pod/container/memory.max", "max\n");
  EXPECT_EQ(DefaultMemoryLimit(root.Path()), of_machine);
  root.Write("sys/fs/cgroup/pods/pod/memory.max", "200000000\n");
  root.Write("sys/fs/cgroup/pods/memory.max", "900000000\n");
  EXPECT_EQ(DefaultMemoryLimit(root.Path()), 180'000'000);
  root.Write("sys/fs/cgroup/pods/memory.high", "100000000\n");
  EXPECT_EQ(DefaultMemoryLimit(root.Path()), 90'000'000);
}

TEST(DefaultMemoryLimitTest, ReadsVersion1InAContainer) {
  const TemporaryFolder root;
  const int64_t of_machine = DefaultMemoryLimit(root.Path());
  root.Write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/abc\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(DefaultMemoryLimit(root.Path()), of_machine);
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "200000000\n");
  EXPECT_EQ(DefaultMemoryLimit(root.Path()), 180'000'000);
}

}  // namespace
}  // namespace runnel
