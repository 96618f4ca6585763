#include "server/memory/process_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "server/memory/control_groups.h"

namespace runnel {

int64_t ResidentBytes() {
  // Stays open, so that this works when the process has run out of descriptors.
  static const int kFile = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 64> text{};
  if (pread(kFile, text.data(), text.size() - 1, 0) <= 0) return 0;
  // The second number.
  char* rest = nullptr;
  std::strtoll(text.data(), &rest, 10);
  return std::strtoll(rest, nullptr, 10) * sysconf(_SC_PAGESIZE);
}

int64_t DefaultMemoryLimit(const std::filesystem::path& root) {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 10 * 8;
  for (const std::filesystem::path& group : ControlGroups(root, "memory")) {
    // No limit reads "max" in version 2, and a huge number in version 1.
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      int64_t bytes = 0;
      std::ifstream(group / file) >> bytes;
      if (bytes > 0) limit = std::min(limit, bytes / 10 * 9);
    }
  }
  return limit;
}

}  // namespace runnel
