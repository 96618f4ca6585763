#include "server/cpu_count.h"

#include <gtest/gtest.h>

#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

TEST(CpuQuotaTest, TakesTheTightestGroupInVersion2) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "0::/pods/pod/container\n");
  root.Write("sys/fs/cgroup/pods/pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root.Path()), std::nullopt);
  root.Write("sys/fs/cgroup/pods/pod/cpu.max", "150000 100000\n");
  root.Write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  EXPECT_EQ(CpuQuota(root.Path()), 1.5);
}

// The container sees its own group at the root of the mount, and the host's path for it.
TEST(CpuQuotaTest, ReadsVersion1InAContainer) {
  const TemporaryFolder root;
  root.Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(root.Path()), std::nullopt);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(CpuQuota(root.Path()), 2);
}

}  // namespace
}  // namespace runnel
