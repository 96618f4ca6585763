// Rearranging values. None of it costs anything at run time. Axes are non-negative.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/program/builder.h"

namespace runnel {

// Row-major.
std::vector<int64_t> Strides(const Shape& shape);
// IndexList::Offsets, written out.
std::vector<int32_t> Offsets(const Shape& shape, const std::vector<int64_t>& strides);
// NumPy's rule.
Shape BroadcastShapes(const Shape& a, const Shape& b);
// The strides with which an array of shape `from` is read as one of shape `to`.
std::vector<int64_t> BroadcastStrides(const Shape& from, const Shape& to);

Value Reshape(const Value& x, Shape shape);
// The same elements under another type of the same family, float or integer. Converts nothing.
Value Retype(const Value& x, DataType type);
Value Transpose(Builder& builder, const Value& x, const std::vector<int64_t>& order);
// `count` positions from `start`, `step` apart. The step may be negative.
Value Slice(Builder& builder, const Value& x, int axis, int64_t start, int64_t count,
            int64_t step = 1);
// Broadcasts to exactly `shape`.
Value Expand(Builder& builder, const Value& x, const Shape& shape);
// The given positions along one axis. For any other rearrangement, take from a flattened value.
Value Take(Builder& builder, const Value& x, int axis, const std::vector<int64_t>& positions);
Value Concat(Builder& builder, const std::vector<Value>& parts, int axis);

// As in Site.
struct Padding {
  bool centred = false;
  bool incomplete = false;
};

// Concat(front, x), recorded as a history site: if `axis` is time, the end of one chunk can take
// the place of the constant `front` in the next.
Value Prepend(Builder& builder, const Value& front, const Value& x, int axis, Padding padding = {});
// Pads one axis with the scalar `fill`, in front through Prepend.
Value Pad(Builder& builder, const Value& x, int axis, int64_t before, int64_t after,
          const Value& fill);

}  // namespace runnel
