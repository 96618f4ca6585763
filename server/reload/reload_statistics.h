#pragma once

#include <atomic>

#include "server/streams/statistics.h"

namespace runnel {

// The load at the start is not counted.
struct ReloadStatistics {
  Counter reloads = 0;
  Counter failures = 0;
  std::atomic<bool> last_succeeded = true;
};

}  // namespace runnel
