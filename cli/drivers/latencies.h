// A histogram of durations, accurate to 1% in fixed memory.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace runnel {

class Latencies {
 public:
  void Add(std::chrono::nanoseconds latency);
  void Merge(const Latencies& other);

  int64_t count() const { return count_; }
  // What the given share, from 0 to 1, did not exceed. Never below the true value.
  std::chrono::nanoseconds Quantile(double share) const;

 private:
  // Each power of two is split into 2^kSplitBits buckets.
  static constexpr int kSplitBits = 7;

  std::array<int64_t, size_t{64 - kSplitBits} << kSplitBits> buckets_ = {};
  int64_t count_ = 0;
  std::chrono::nanoseconds longest_{};
};

}  // namespace runnel
