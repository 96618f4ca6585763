#include "server/cpu_count.h"

#include <absl/strings/str_split.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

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
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::set<std::string> controllers = absl::StrSplit(fields[1], ',', absl::SkipEmpty());
    if (!controllers.empty() && !controllers.contains("cpu")) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (auto path = std::filesystem::path(fields[2]).relative_path();; path = path.parent_path()) {
      if (const auto quota = ReadQuota(mount / path)) {
        tightest = std::min(tightest.value_or(*quota), *quota);
      }
      if (path.empty()) break;
    }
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
