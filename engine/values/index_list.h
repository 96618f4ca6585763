// A list of indices that costs nothing for its length while it is regular.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/values/strided.h"

namespace runnel {

// Immutable, and cheap to copy. It is held as strides, as a join of other lists, or else written
// out. What follows from strides alone takes constant time, and has strides where it can.
//
// A list and its copies are for one thread, since one that is indexed often writes itself out.
class IndexList {
 public:
  IndexList() = default;
  // Finds the list's strides, if it has any.
  IndexList(std::vector<int32_t> list);  // NOLINT(google-explicit-constructor)
  explicit IndexList(const Strided& strided);
  static IndexList Range(int32_t first, int64_t count) { return {first, 1, count}; }
  static IndexList Repeat(int32_t index, int64_t count) { return {index, 0, count}; }
  // The offset of each element of an array of `shape` with these `strides`, in row-major order.
  static IndexList Offsets(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides) {
    return IndexList(Strided(0, shape, strides));
  }
  // Each part is `blocks` runs of indices; takes a run from each in turn. None is empty.
  static IndexList Join(std::vector<IndexList> parts, int64_t blocks);

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int32_t operator[](int64_t i) const {
    if (!form_) return static_cast<int32_t>(first_ + step_ * i);
    return form_->list.empty() ? Find(i) : form_->list[i];
  }
  bool IsRange() const { return !form_ && (step_ == 1 || size_ <= 1); }
  bool IsRepeat() const { return !form_ && (step_ == 0 || size_ <= 1); }
  // The least and the greatest.
  int32_t low() const { return low_; }
  int32_t high() const { return high_; }

  std::optional<Strided> strided() const;
  // What Join was given. Empty unless it is held as a join.
  std::span<const IndexList> parts() const;
  int64_t blocks() const { return size_ / form_->starts.back(); }

  std::vector<int32_t> ToVector() const;
  // Element i of the result is element positions[i] of this.
  IndexList At(const IndexList& positions) const;
  IndexList Plus(int32_t amount) const;
  // Each index i becomes i, i + step, and so on, `count` in all.
  IndexList Spread(int64_t count, int64_t step) const;
  // The positions that put it in rising order; ties keep theirs. That of a permutation is its
  // inverse.
  IndexList SortingOrder() const;

  bool operator==(const IndexList& other) const;

 private:
  struct Form {
    // The whole list, once it is written out.
    std::vector<int32_t> list;
    std::optional<Strided> strided;
    std::vector<IndexList> parts;
    // Where each part begins in a block, and then the end.
    std::vector<int64_t> starts;
    int depth = 0;
    int64_t lookups = 0;
  };

  IndexList(int32_t first, int64_t step, int64_t count);
  int depth() const { return form_ ? form_->depth : 0; }
  int32_t Find(int64_t i) const;
  void Read(int64_t first, std::span<int32_t> out) const;

  // Null for a single stride, which the last two hold.
  std::shared_ptr<Form> form_;
  int64_t size_ = 0;
  int32_t low_ = 0;
  int32_t high_ = -1;
  int32_t first_ = 0;
  int64_t step_ = 1;
};

}  // namespace runnel
