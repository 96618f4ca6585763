// Growing, jittered pauses between attempts.
#pragma once

#include <algorithm>
#include <chrono>
#include <random>

namespace runnel::client {

using Clock = std::chrono::steady_clock;

// In [0, 1), and different in each process.
inline double RandomFraction() {
  thread_local std::minstd_rand generator(std::random_device{}());
  return std::uniform_real_distribution<double>()(generator);
}

// From a half to the whole of it.
inline Clock::duration Jittered(Clock::duration pause) {
  return std::chrono::duration_cast<Clock::duration>(pause * (0.5 + 0.5 * RandomFraction()));
}

class Backoff {
 public:
  // The first pause is zero.
  Clock::duration Next() {
    const Clock::duration pause = Jittered(ceiling_);
    ceiling_ = std::clamp(2 * ceiling_, kShortest, kLongest);
    return pause;
  }
  void Reset() { ceiling_ = {}; }

 private:
  static constexpr std::chrono::milliseconds kShortest{25};
  static constexpr std::chrono::milliseconds kLongest{2000};

  std::chrono::milliseconds ceiling_{};
};

}  // namespace runnel::client
