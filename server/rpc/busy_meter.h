// Counts one worker's busy time.
#pragma once

#include <algorithm>
#include <chrono>

#include "server/scheduling/request.h"
#include "server/scheduling/statistics.h"
#include "server/thread_cpu_time.h"

namespace runnel {

// gRPC reads sockets inside the call that waits for them, where only the CPU's clock can tell work
// from waiting. That clock is slow to read, so it corrects the count now and then. For one thread.
class BusyMeter {
 public:
  explicit BusyMeter(Statistics& statistics) : statistics_(statistics) {}

  void Add(Clock::time_point awake_since, Clock::time_point now) {
    constexpr std::chrono::milliseconds kInterval{20};
    statistics_.CountBusy(now - awake_since);
    counted_ += now - awake_since;
    if (now - corrected_ < kInterval) return;
    const Clock::duration used = ThreadCpuTime() - cpu_time_;
    statistics_.CountBusy(std::max(used, counted_) - counted_);
    cpu_time_ += used;
    counted_ = {};
    corrected_ = now;
  }

 private:
  Statistics& statistics_;
  Clock::time_point corrected_;
  Clock::duration cpu_time_ = ThreadCpuTime();
  Clock::duration counted_{0};
};

}  // namespace runnel
