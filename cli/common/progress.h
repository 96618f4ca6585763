// A line of progress on standard error, when that is a terminal and the work takes long.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace runnel {

// Safe to use from any thread.
class Progress {
 public:
  // Stays silent if the command `prints` to the terminal meanwhile. `steps` make one unit.
  Progress(std::string unit, std::optional<int64_t> total, bool prints, int64_t steps = 1);
  ~Progress() { Erase(); }

  void Add(int64_t steps);
  // Makes way for a message. The line comes back by itself.
  void Erase();

 private:
  using Clock = std::chrono::steady_clock;

  const std::string unit_;
  const std::optional<int64_t> total_;
  const int64_t steps_;
  const bool enabled_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<int64_t> done_ = 0;
  std::atomic<Clock::time_point> draw_at_;
  std::atomic<bool> drawn_ = false;
};

}  // namespace runnel
