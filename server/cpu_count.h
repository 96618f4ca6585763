// How many threads the process can keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace runnel {

// The CPUs that it may run on, or its control group's quota rounded up if that is less.
int UsableCpus();

// The tightest quota, in CPUs, on the process's control group and those above it. `root` is "/".
std::optional<double> CpuQuota(const std::filesystem::path& root);

}  // namespace runnel
