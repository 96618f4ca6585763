#include "server/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "server/memory/control_groups.h"

namespace runnel {
namespace {

// No limit reads "max" in version 2 of control groups, and -1 in version 1.
std::optional<double> ReadQuota(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::optional<double> CpuQuota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  for (const std::filesystem::path& group : ControlGroups(root, "cpu")) {
    if (const auto quota = ReadQuota(group)) tightest = std::min(tightest.value_or(*quota), *quota);
  }
  return tightest;
}

int UsableCpus() {
  cpu_set_t allowed;
  const double cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : std::thread::hardware_concurrency();
  return std::max(static_cast<int>(std::ceil(std::min(cpus, CpuQuota("/").value_or(cpus)))), 1);
}

}  // namespace runnel
