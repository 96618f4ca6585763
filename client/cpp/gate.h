// Paces the streams that ask a server which has been refusing them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "client/cpp/backoff.h"

namespace runnel::client {

// Lets one stream through in each interval, and two more for each that the server takes.
class Gate {
 public:
  explicit Gate(Clock::duration interval) : interval_(interval) {}

  bool open(Clock::time_point now) const { return now >= forget_at_; }
  bool passable(Clock::time_point now) const { return credit_ > 0 || now >= next_at_ || open(now); }

  void OnPassed() {
    credit_ = std::max<int64_t>(credit_ - 1, 0);
    next_at_ = Clock::now() + interval_;
  }
  void OnTaken() { credit_ += 2; }
  void OnRefused() {
    credit_ = 0;
    next_at_ = Clock::now() + interval_;
    forget_at_ = Clock::now() + kMemory;
  }

 private:
  // With no refusal for this long, a gate is open.
  static constexpr std::chrono::seconds kMemory{5};

  Clock::duration interval_;
  Clock::time_point next_at_;
  Clock::time_point forget_at_;
  int64_t credit_ = 0;
};

}  // namespace runnel::client
