#pragma once

#include <atomic>
#include <cstdint>

namespace runnel {

// The load at the start is not counted.
struct ReloadStatistics {
  std::atomic<int64_t> reloads = 0;
  std::atomic<int64_t> failures = 0;
  std::atomic<bool> last_succeeded = true;
};

}  // namespace runnel
