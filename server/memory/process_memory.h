// What the kernel says of the process's memory.
#pragma once

#include <cstdint>
#include <filesystem>

namespace runnel {

// Zero where there is no /proc.
int64_t ResidentBytes();

// 90% of the tightest limit on the process's control groups, or 80% of the machine's memory if that
// is less. `root` is "/".
int64_t DefaultMemoryLimit(const std::filesystem::path& root);

}  // namespace runnel
