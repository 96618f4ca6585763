// Lets all plans of a model share one copy of each packed matrix and table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "engine/values/weights.h"

namespace runnel {

struct PackedMatrix;

// Starts on a cache line, and is padded to one.
using SharedConstants = std::shared_ptr<const float>;
using SharedPacked = std::shared_ptr<const PackedMatrix>;

// Safe to use from any thread. Holds nothing alive.
class WeightStore {
 public:
  // A copy of `values`, which some plan may already hold.
  SharedConstants Share(std::span<const float> values);
  // The matrix that someone holds under `id`, or else what `pack` makes. One thread packs at a
  // time, so that two compiles never pack the same weights side by side.
  SharedPacked Share(WeightsId id, const std::function<SharedPacked()>& pack);

  // Zeros, laid out as SharedConstants are.
  std::shared_ptr<float> Allocate(size_t floats);

 private:
  template <class T>
  class Shelf {
   public:
    std::shared_ptr<const T> FindOrMake(WeightsId id,
                                        const std::function<std::shared_ptr<const T>()>& make);

   private:
    std::mutex mutex_;
    std::map<WeightsId, std::weak_ptr<const T>> by_id_;
    size_t size_after_sweep_ = 0;
  };

  std::shared_ptr<std::byte> FromSlab(size_t bytes);

  Shelf<float> tables_;
  Shelf<PackedMatrix> matrices_;

  std::mutex slab_mutex_;
  // Huge pages with room left at their end.
  std::weak_ptr<std::byte> slab_;
  size_t slab_used_ = 0;
  size_t slab_size_ = 0;
};

}  // namespace runnel
