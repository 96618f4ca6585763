#include "engine/plan/weight_store.h"

#include <xxhash.h>

#include <cstring>

namespace runnel {

std::shared_ptr<const Buffer> WeightStore::Share(Buffer packed) {
  const size_t bytes = packed.size() * sizeof(float);
  const uint64_t digest = XXH3_64bits(packed.data(), bytes);
  const std::lock_guard lock(mutex_);
  std::weak_ptr<const Buffer>& entry = by_digest_[{digest, bytes}];
  std::shared_ptr<const Buffer> shared = entry.lock();
  if (shared && std::memcmp(shared->data(), packed.data(), bytes) == 0) return shared;
  entry = shared = std::make_shared<const Buffer>(std::move(packed));
  // Plans come and go, so sweep whenever the table has doubled.
  if (by_digest_.size() > 2 * size_after_sweep_) {
    std::erase_if(by_digest_, [](const auto& known) { return known.second.expired(); });
    size_after_sweep_ = by_digest_.size();
  }
  return shared;
}

}  // namespace runnel
