// The offsets of an array's elements, as a few sizes and strides instead of a list.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace runnel {

// Element (i,j,...) is first + i * axes[0].stride + j * axes[1].stride + ..., in row-major order.
// Axes are merged where they can be, so equal lists compare equal.
class Strided {
 public:
  struct Axis {
    int64_t size;
    int64_t stride;

    bool operator==(const Axis&) const = default;
  };

  Strided(int64_t first, const std::vector<Axis>& axes);
  Strided(int64_t first, const std::vector<int64_t>& shape, const std::vector<int64_t>& strides);
  static Strided Run(int64_t first, int64_t count) { return {first, {Axis{count, 1}}}; }
  // The strides of `list`, if it has any.
  static std::optional<Strided> Of(std::span<const int32_t> list);

  int64_t first() const { return first_; }
  // At least one. Only a lone axis may have a size of 0 or 1, and then its stride is 1.
  const std::vector<Axis>& axes() const { return axes_; }
  int64_t size() const { return size_; }
  bool IsRun() const { return axes_.size() == 1 && axes_[0].stride == 1; }
  // Bounds on the offsets, both inclusive.
  int64_t low() const { return low_; }
  int64_t high() const { return high_; }

  int64_t operator[](int64_t i) const;
  // The elements at `positions`, if they are strided too. A transpose of a slice is; the middle of
  // a flattened transpose is not.
  std::optional<Strided> At(const Strided& positions) const;
  // The positions that put it in rising order, ties keeping theirs, unless its axes interleave.
  std::optional<Strided> SortingOrder() const;

  // Calls `visit(offset, length)` for the `count` elements from `from`, a row of the last axis at a
  // time.
  template <class Visit>
  void ForEachRow(int64_t from, int64_t count, Visit visit) const {
    if (count == 0) return;
    const Axis row = axes_.back();
    int64_t skipped = from % row.size;
    int64_t offset = (*this)[from - skipped];
    Index index = IndexOf(from);
    while (count > 0) {
      const int64_t length = std::min(row.size - skipped, count);
      visit(offset + skipped * row.stride, length);
      count -= length;
      skipped = 0;
      for (int axis = static_cast<int>(axes_.size()) - 2; axis >= 0; --axis) {
        offset += axes_[axis].stride;
        if (++index[axis] < axes_[axis].size) break;
        offset -= axes_[axis].stride * axes_[axis].size;
        index[axis] = 0;
      }
    }
  }

  // Calls `visit(offset)` for each of those elements.
  template <class Visit>
  void ForEach(int64_t from, int64_t count, Visit visit) const {
    const int64_t stride = axes_.back().stride;
    ForEachRow(from, count, [&](int64_t offset, int64_t length) {
      for (int64_t i = 0; i < length; ++i) visit(offset + i * stride);
    });
  }

  bool operator==(const Strided&) const = default;

 private:
  // Each axis but a lone one at least doubles the size.
  using Index = std::array<int64_t, 64>;
  Index IndexOf(int64_t i) const;

  int64_t first_;
  std::vector<Axis> axes_;
  int64_t size_ = 1;
  int64_t low_;
  int64_t high_;
};

}  // namespace runnel
