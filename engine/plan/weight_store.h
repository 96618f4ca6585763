// Lets all plans of a model share one copy of each packed matrix and table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

namespace runnel {

// Starts on a cache line, and is padded to one.
using SharedConstants = std::shared_ptr<const float>;

// Safe to use from any thread. Holds nothing alive.
class WeightStore {
 public:
  // A copy of `values`, which some plan may already hold.
  SharedConstants Share(std::span<const float> values);

 private:
  std::shared_ptr<float> Allocate(size_t bytes);

  std::mutex mutex_;
  // Keyed by hash and size.
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<const float>> by_digest_;
  size_t size_after_sweep_ = 0;
  // Huge pages with room left at their end.
  std::weak_ptr<std::byte> slab_;
  size_t slab_used_ = 0;
  size_t slab_size_ = 0;
};

}  // namespace runnel
