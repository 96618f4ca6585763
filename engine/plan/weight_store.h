// Lets all plans of a model share one copy of each packed matrix.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "engine/kernels/buffer.h"

namespace runnel {

// Safe to use from any thread. Holds nothing alive.
class WeightStore {
 public:
  // A buffer equal to `packed` that some plan already holds, or else `packed` itself.
  std::shared_ptr<const Buffer> Share(Buffer packed);

 private:
  std::mutex mutex_;
  // Keyed by hash and size.
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<const Buffer>> by_digest_;
  size_t size_after_sweep_ = 0;
};

}  // namespace runnel
