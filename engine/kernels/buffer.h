// Floats that start on a cache line.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace runnel {

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kAlignment)); }
  void deallocate(T* elements, size_t /*count*/) { operator delete(elements, kAlignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

using Buffer = std::vector<float, CacheLineAllocator<float>>;

}  // namespace runnel
