// A state that decays in silence goes denormal, and denormal arithmetic is slow on many CPUs.
#pragma once

#include <cstdint>

namespace runnel {

// While one lives, this thread reads and writes denormals as zero.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint32_t callers_mode_;
};

}  // namespace runnel
