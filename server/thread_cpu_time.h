// The CPU's clock, which tells work from waiting.
#pragma once

#include <chrono>
#include <ctime>

namespace runnel {

// Of the calling thread. Far slower to read than Clock.
inline std::chrono::nanoseconds ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace runnel
