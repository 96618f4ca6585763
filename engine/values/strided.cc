#include "engine/values/strided.h"

#include <cstdlib>
#include <functional>
#include <numeric>

namespace runnel {
namespace {

std::vector<Strided::Axis> AxesOf(const std::vector<int64_t>& shape,
                                  const std::vector<int64_t>& strides) {
  std::vector<Strided::Axis> axes(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) axes[i] = {shape[i], strides[i]};
  return axes;
}

}  // namespace

Strided::Strided(int64_t first, const std::vector<Axis>& axes)
    : first_(first), low_(first), high_(first) {
  if (std::ranges::count(axes, 0, &Axis::size) > 0) {
    axes_ = {{0, 1}};
    first_ = size_ = low_ = 0;
    high_ = -1;
    return;
  }
  for (const Axis axis : axes) {
    if (axis.size == 1) continue;
    size_ *= axis.size;
    (axis.stride < 0 ? low_ : high_) += (axis.size - 1) * axis.stride;
    if (!axes_.empty() && axes_.back().stride == axis.size * axis.stride) {
      axes_.back() = {axes_.back().size * axis.size, axis.stride};
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

Strided::Strided(int64_t first, const std::vector<int64_t>& shape,
                 const std::vector<int64_t>& strides)
    : Strided(first, AxesOf(shape, strides)) {}

std::optional<Strided> Strided::Of(std::span<const int32_t> list) {
  if (list.empty()) return Run(0, 0);
  const int64_t first = list[0];
  std::vector<Axis> axes;
  for (int64_t inner = 1; inner < std::ssize(list); inner *= axes.front().size) {
    Axis axis{2, list[inner] - first};
    while (axis.size * inner < std::ssize(list) &&
           list[axis.size * inner] == first + axis.size * axis.stride) {
      ++axis.size;
    }
    if (std::ssize(list) % (axis.size * inner) != 0) return std::nullopt;
    // Each block of the inner axes must be the one before it, moved by the stride.
    for (int64_t i = inner; inner > 1 && i < axis.size * inner; ++i) {
      if (list[i] != list[i - inner] + axis.stride) return std::nullopt;
    }
    axes.insert(axes.begin(), axis);
  }
  return Strided(first, axes);
}

int64_t Strided::operator[](int64_t i) const {
  int64_t offset = first_;
  for (size_t axis = axes_.size() - 1; axis > 0; --axis) {
    offset += i % axes_[axis].size * axes_[axis].stride;
    i /= axes_[axis].size;
  }
  return offset + i * axes_[0].stride;
}

Strided::Index Strided::IndexOf(int64_t i) const {
  Index index;
  for (size_t axis = axes_.size(); axis-- > 0; i /= axes_[axis].size) {
    index[axis] = i % axes_[axis].size;
  }
  return index;
}

// Each axis of `positions` must step along one of ours, or wholly through one and on along the
// next, and together they must never run off the end of any.
std::optional<Strided> Strided::At(const Strided& positions) const {
  if (positions.size() == 0) return positions;
  Index least = IndexOf(positions.first());
  Index most = least;
  std::vector<Axis> result;
  for (auto [size, stride] : positions.axes()) {
    const auto place = std::ssize(result);
    if (stride == 0) result.push_back({size, 0});
    for (size_t axis = axes_.size(); stride != 0 && size > 1 && axis-- > 0;) {
      const Axis own = axes_[axis];
      const int64_t step = std::abs(stride);
      if (step < own.size) {
        const int64_t taken = (size - 1) * step < own.size ? size : own.size / step;
        if (size % taken != 0) return std::nullopt;
        (stride < 0 ? least : most)[axis] += (taken - 1) * stride;
        if (least[axis] < 0 || most[axis] >= own.size) return std::nullopt;
        result.insert(result.begin() + place, {taken, stride * own.stride});
        size /= taken;
        stride *= taken;
      }
      if (size > 1 && stride % own.size != 0) return std::nullopt;
      stride /= own.size;
    }
  }
  return Strided((*this)[positions.first()], result);
}

std::optional<Strided> Strided::SortingOrder() const {
  std::vector<size_t> by_stride(axes_.size());
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::stable_sort(by_stride, std::greater(), [&](size_t i) { return axes_[i].stride; });
  std::vector<Axis> order(axes_.size());
  int64_t reach = 0;
  for (size_t i = axes_.size(); i-- > 0;) {
    const Axis axis = axes_[by_stride[i]];
    if (axis.stride != 0 && axis.stride <= reach) return std::nullopt;
    reach += (axis.size - 1) * axis.stride;
    order[i] = {axis.size, 1};
    for (size_t inner = by_stride[i] + 1; inner < axes_.size(); ++inner) {
      order[i].stride *= axes_[inner].size;
    }
  }
  return Strided(0, order);
}

}  // namespace runnel
