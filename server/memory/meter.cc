#include "server/memory/meter.h"

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>

namespace runnel {
namespace {

thread_local MemoryMeter* running_meter = nullptr;

[[maybe_unused]] void* Allocate(size_t bytes, std::align_val_t alignment) {
  MemoryMeter* const meter = running_meter;
  if (meter != nullptr && std::cmp_greater_equal(bytes, kLeastCountedBytes) &&
      !meter->Allow(static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX / 2)))) {
    throw Stopped();
  }
  const auto unit = static_cast<size_t>(alignment);
  void* block = unit <= alignof(std::max_align_t) ? std::malloc(bytes) : memalign(unit, bytes);
  if (block == nullptr) throw std::bad_alloc();
  if (meter != nullptr) meter->Count(static_cast<int64_t>(malloc_usable_size(block)));
  return block;
}

[[maybe_unused]] void Deallocate(void* block) {
  if (MemoryMeter* const meter = running_meter) {
    meter->Count(-static_cast<int64_t>(malloc_usable_size(block)));
  }
  std::free(block);
}

}  // namespace

MemoryMeter::MemoryMeter(std::shared_ptr<MemoryBudget> budget, MemoryUse use,
                         std::function<bool()> cancelled)
    : budget_(std::move(budget)), cancelled_(std::move(cancelled)), charge_(budget_, use) {
  running_meter = this;
}

MemoryMeter::~MemoryMeter() { running_meter = nullptr; }

bool MemoryMeter::Allow(int64_t bytes) {
  if (cancelled_ && cancelled_()) return false;
  const int64_t allocated = std::max<int64_t>(allocated_, 0);
  if (bytes == 0 && std::abs(allocated - charge_.bytes()) < kLeastCountedBytes) return true;
  charge_.Settle(allocated);
  const MemoryLevel level = LevelFor(allocated + bytes);
  if (!charge_.Promise(bytes, level)) {
    budget_->Trim();
    if (!charge_.Promise(bytes, level)) {
      wanted_ = allocated + bytes;
      return false;
    }
  }
  charge_.Settle(allocated + bytes);
  return true;
}

MemoryCharge MemoryMeter::Keep(MemoryUse use) {
  MemoryCharge kept(budget_, use);
  charge_.Release();
  kept.Settle(std::max<int64_t>(std::exchange(allocated_, 0), 0));
  return kept;
}

}  // namespace runnel

#ifndef RUNNEL_SANITIZED
// The standard library's other forms call these.
void* operator new(size_t bytes) { return runnel::Allocate(bytes, {}); }
void* operator new(size_t bytes, std::align_val_t to) { return runnel::Allocate(bytes, to); }
void operator delete(void* block) noexcept { runnel::Deallocate(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { runnel::Deallocate(block); }
void operator delete(void* block, std::align_val_t /*to*/) noexcept { runnel::Deallocate(block); }
#endif
