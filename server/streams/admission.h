// Decides how many streams the server can carry, from how it has been coping.
#pragma once

#include <chrono>
#include <cstdint>

#include "server/streams/limits.h"

namespace runnel {

// What happened since the last sweep.
struct Load {
  // The share of the workers' time in use.
  double utilization = 0;
  int64_t streams = 0;
  // Streams whose chunks wait long, and the time that it takes to give each of them one turn. A
  // few clients who flood make both small, and others still get their turns in time.
  int64_t lagging = 0;
  std::chrono::nanoseconds round{0};
};

// Cuts the allowance by a share under overload and gives it back slowly, so that the clients who
// were turned away do not all return at once and cause the next one.
class Admission {
 public:
  explicit Admission(const Limits& limits) : limits_(limits), allowed_(limits.streams) {}

  void Update(const Load& load);

  int64_t allowed() const { return allowed_; }
  bool overloaded() const;

 private:
  Limits limits_;
  int64_t allowed_;
  int strained_sweeps_ = 0;
};

}  // namespace runnel
