#include "engine/plan/weight_store.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace runnel {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = 2 << 20;
// Matrices from this size share huge pages. Small pages land unevenly in L2's sets, so that weights
// which should fit there do not.
constexpr size_t kSmallestOnHugePages = 64 << 10;
// Each slab is a page larger than the one before, so that the room left at their ends is a small
// share of a large model.
constexpr size_t kLargestSlab = 16 * kHugePage;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

std::shared_ptr<std::byte> Aligned(size_t bytes, size_t alignment) {
  return {
      static_cast<std::byte*>(operator new (bytes, std::align_val_t{alignment})),
      [alignment](std::byte* memory) { operator delete (memory, std::align_val_t{alignment}); }};
}

// What is left after the last whole page lies on small ones.
std::shared_ptr<std::byte> OnHugePages(size_t bytes) {
  std::shared_ptr<std::byte> memory = Aligned(bytes, kHugePage);
  madvise(memory.get(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
}

}  // namespace

template <class T>
std::shared_ptr<const T> WeightStore::Shelf<T>::FindOrMake(
    WeightsId id, const std::function<std::shared_ptr<const T>()>& make) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<const T>& entry = by_id_[id];
  std::shared_ptr<const T> held = entry.lock();
  if (!held) entry = held = make();
  // Plans come and go, so sweep whenever the table has doubled.
  if (by_id_.size() > 2 * size_after_sweep_) {
    std::erase_if(by_id_, [](const auto& known) { return known.second.expired(); });
    size_after_sweep_ = by_id_.size();
  }
  return held;
}

SharedConstants WeightStore::Share(std::span<const float> values) {
  return tables_.FindOrMake(WeightsId().With(std::as_bytes(values)), [&] {
    const std::shared_ptr<float> copy = Allocate(values.size());
    std::ranges::copy(values, copy.get());
    return SharedConstants(copy);
  });
}

SharedPacked WeightStore::Share(WeightsId id, const std::function<SharedPacked()>& pack) {
  return matrices_.FindOrMake(id, pack);
}

std::shared_ptr<float> WeightStore::Allocate(size_t floats) {
  const size_t bytes = RoundUp(floats * sizeof(float), kCacheLine);
  const std::shared_ptr<std::byte> memory = bytes < kSmallestOnHugePages
                                                ? Aligned(bytes, kCacheLine)
                                            : bytes < kHugePage ? FromSlab(bytes)
                                                                : OnHugePages(bytes);
  std::memset(memory.get(), 0, bytes);
  return std::reinterpret_pointer_cast<float>(memory);
}

std::shared_ptr<std::byte> WeightStore::FromSlab(size_t bytes) {
  const std::lock_guard lock(slab_mutex_);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || slab_used_ + bytes > slab_size_) {
    const size_t size = slab ? std::min(slab_size_ + kHugePage, kLargestSlab) : kHugePage;
    slab_ = slab = OnHugePages(size);
    slab_size_ = size;
    slab_used_ = 0;
  }
  slab_used_ += bytes;
  return {slab, slab.get() + slab_used_ - bytes};
}

}  // namespace runnel
