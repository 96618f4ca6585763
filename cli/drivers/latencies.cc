#include "cli/drivers/latencies.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

namespace runnel {

void Latencies::Add(std::chrono::nanoseconds latency) {
  const uint64_t value = std::max<int64_t>(latency.count(), 0);
  const int shift = std::max(static_cast<int>(std::bit_width(value)) - kSplitBits - 1, 0);
  ++buckets_[(shift << kSplitBits) + (value >> shift)];
  ++count_;
  longest_ = std::max(longest_, latency);
}

void Latencies::Merge(const Latencies& other) {
  std::transform(buckets_.begin(), buckets_.end(), other.buckets_.begin(), buckets_.begin(),
                 std::plus());
  count_ += other.count_;
  longest_ = std::max(longest_, other.longest_);
}

std::chrono::nanoseconds Latencies::Quantile(double share) const {
  auto left = static_cast<int64_t>(std::ceil(share * static_cast<double>(count_)));
  int64_t bucket = 0;
  while ((left -= buckets_[bucket]) > 0) ++bucket;
  const int64_t shift = std::max<int64_t>((bucket >> kSplitBits) - 1, 0);
  const int64_t top = ((bucket - (shift << kSplitBits) + 1) << shift) - 1;
  return std::min(std::chrono::nanoseconds(top), longest_);
}

}  // namespace runnel
