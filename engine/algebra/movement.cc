#include "engine/algebra/movement.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/algebra/fold_weights.h"
#include "engine/overloaded.h"
#include "engine/values/strided.h"

namespace runnel {
namespace {

template <class T>
Value::Elements Hold(std::vector<T> values) {
  return std::make_shared<const std::vector<T>>(std::move(values));
}

// The elements at `positions` of `x`, which is not held as weights.
Value Pick(const Value& x, Shape shape, const IndexList& positions) {
  const Overloaded pick{[&](const Slots& slots) { return Value::Elements(slots.At(positions)); },
                        [&](const SharedWeights&) { return Value::Elements(); },
                        [&](const auto& values) {
                          std::remove_cvref_t<decltype(*values)> picked;
                          picked.reserve(positions.size());
                          for (const int32_t at : positions.ToVector())
                            picked.push_back((*values)[at]);
                          return Hold(std::move(picked));
                        }};
  return {x.type(), std::move(shape), std::visit(pick, x.elements())};
}

Value View(Builder& builder, const Value& x, const Shape& shape,
           const std::vector<int64_t>& strides, int64_t offset = 0) {
  const int64_t count = ElementCount(shape);
  if (count > x.size()) builder.ReserveStrided(shape);
  const Strided positions(offset, shape, strides);
  if (positions.IsRun() && count == x.size()) return Reshape(x, shape);
  if (std::optional<Value> view = ViewWeights(builder, x, shape, positions)) return *view;
  if (!x.IsConstant()) {
    const std::optional<Strided> source = x.slots().strided();
    if (const std::optional<Strided> view = source ? source->At(positions) : std::nullopt) {
      if (count <= x.size() && !view->IsRun()) builder.ReserveStrided(shape);
      return {x.type(), shape, Slots(*view)};
    }
  }
  builder.Reserve(shape);
  return Pick(x, shape, IndexList(positions));
}

void CheckAxis(const Value& x, int axis) {
  if (axis < 0 || axis >= x.rank()) Refuse("shape ", ShapeText(x.shape()), " has no axis ", axis);
}

int64_t CountBefore(const Shape& shape, int axis) {
  return ElementCount(std::span(shape).first(axis));
}

// Each part is `blocks` runs of elements; takes a run from each in turn.
template <class T, class Source>
Value::Elements Interleave(const std::vector<const Source*>& parts, int64_t blocks, int64_t count) {
  std::vector<T> joined(count);
  T* next = joined.data();
  for (int64_t block = 0; block < blocks && count > 0; ++block) {
    for (const Source* part : parts) {
      const int64_t run = static_cast<int64_t>(part->size()) / blocks;
      for (int64_t i = block * run; i < (block + 1) * run; ++i) *next++ = (*part)[i];
    }
  }
  return Hold(std::move(joined));
}

Value Join(Builder& builder, const std::vector<Value>& parts, int axis, const Shape& shape) {
  const int64_t blocks = CountBefore(shape, axis);
  const DataType type = parts[0].type();
  if (!parts[0].IsConstant()) {
    builder.ReserveStrided(shape);
    std::vector<Slots> lists(parts.size());
    std::ranges::transform(parts, lists.begin(), &Value::slots);
    return {type, shape, Slots::Join(std::move(lists), blocks)};
  }
  const int64_t count = builder.Reserve(shape);
  const auto each = [&](auto accessor) {
    std::vector<decltype(&std::invoke(accessor, parts[0]))> sources;
    sources.reserve(parts.size());
    for (const Value& part : parts) sources.push_back(&std::invoke(accessor, part));
    return sources;
  };
  if (type == DataType::kFloat64) {
    return {type, shape, Interleave<double>(each(&Value::doubles), blocks, count)};
  }
  if (IsFloat(type)) return {type, shape, Interleave<float>(each(&Value::floats), blocks, count)};
  return {type, shape, Interleave<int64_t>(each(&Value::ints), blocks, count)};
}

}  // namespace

std::vector<int64_t> Strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = ElementCount(std::span(shape).subspan(axis + 1));
  }
  return strides;
}

std::vector<int32_t> Offsets(const Shape& shape, const std::vector<int64_t>& strides) {
  return IndexList::Offsets(shape, strides).ToVector();
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return BroadcastShapes(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size == 1) size = b[i];
    if (b[i] != 1 && b[i] != size) {
      Refuse("shapes ", ShapeText(a), " and ", ShapeText(b), " do not broadcast");
    }
  }
  return shape;
}

std::vector<int64_t> BroadcastStrides(const Shape& from, const Shape& to) {
  if (BroadcastShapes(from, to) != to) {
    Refuse("shape ", ShapeText(from), " does not broadcast to ", ShapeText(to));
  }
  std::vector<int64_t> strides = Strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Value Reshape(const Value& x, Shape shape) { return {x.type(), std::move(shape), x.elements()}; }

Value Retype(const Value& x, DataType type) { return {type, x.shape(), x.elements()}; }

Value Transpose(Builder& builder, const Value& x, const std::vector<int64_t>& order) {
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) {
    Refuse(ShapeText(order), " is not an order of the axes of shape ", ShapeText(x.shape()));
  }
  const std::vector<int64_t> dense = Strides(x.shape());
  Shape shape;
  std::vector<int64_t> strides;
  for (const int64_t axis : order) {
    shape.push_back(x.shape()[axis]);
    strides.push_back(dense[axis]);
  }
  return View(builder, x, shape, strides);
}

Value Slice(Builder& builder, const Value& x, int axis, int64_t start, int64_t count,
            int64_t step) {
  CheckAxis(x, axis);
  const int64_t size = x.shape()[axis];
  if (count <= 1) step = 1;
  if (count == 0) start = 0;
  const __int128_t end = start + __int128_t{step} * (count - __int128_t{1});
  if (count < 0 || (count > 0 && (start < 0 || start >= size || end < 0 || end >= size))) {
    Refuse(count, " positions from ", start, " do not fit axis ", axis, " of shape ",
           ShapeText(x.shape()));
  }
  Shape shape = x.shape();
  shape[axis] = count;
  std::vector<int64_t> strides = Strides(x.shape());
  const int64_t offset = start * strides[axis];
  strides[axis] *= step;
  return View(builder, x, shape, strides, offset);
}

Value Expand(Builder& builder, const Value& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  return View(builder, x, shape, BroadcastStrides(x.shape(), shape));
}

Value Take(Builder& builder, const Value& x, int axis, const std::vector<int64_t>& positions) {
  CheckAxis(x, axis);
  const int64_t size = x.shape()[axis];
  for (const int64_t position : positions) {
    if (position < 0 || position >= size) {
      Refuse("index ", position, " is outside axis ", axis, " of shape ", ShapeText(x.shape()));
    }
  }
  Shape shape = x.shape();
  shape[axis] = std::ssize(positions);
  if (std::optional<Value> taken = TakeWeights(builder, x, axis, positions, shape)) return *taken;
  const int64_t blocks = CountBefore(shape, axis);
  const int64_t run = Strides(shape)[axis];
  builder.Reserve(shape);
  std::vector<int32_t> rows;
  for (int64_t block = 0; block < blocks && run > 0; ++block) {
    for (const int64_t at : positions)
      rows.push_back(static_cast<int32_t>((block * size + at) * run));
  }
  return Pick(x, shape, IndexList(std::move(rows)).Spread(run, 1));
}

Value Concat(Builder& builder, const std::vector<Value>& parts, int axis) {
  if (parts.empty()) Refuse("there is nothing to join");
  CheckAxis(parts[0], axis);
  Shape shape = parts[0].shape();
  int64_t length = 0;
  std::vector<Value> filled;
  for (const Value& part : parts) {
    if (part.rank() == parts[0].rank()) shape[axis] = part.shape()[axis];
    if (part.shape() != shape) {
      Refuse("shapes ", ShapeText(parts[0].shape()), " and ", ShapeText(part.shape()),
             " cannot be joined along axis ", axis);
    }
    if (__builtin_add_overflow(length, shape[axis], &length)) Refuse("the joined axis is too long");
    if (part.size() > 0) filled.push_back(part);
  }
  shape[axis] = length;
  if (filled.size() <= 1) return Reshape(filled.empty() ? parts[0] : filled[0], shape);
  if (std::optional<Value> joined = JoinWeights(builder, filled, axis, shape)) return *joined;
  if (!std::ranges::all_of(filled, &Value::IsConstant)) {
    for (Value& part : filled) part = Value(part.type(), part.shape(), builder.SlotsOf(part));
  }
  return Join(builder, filled, axis, shape);
}

Value Prepend(Builder& builder, const Value& front, const Value& x, int axis, Padding padding) {
  if (x.IsConstant() || front.size() == 0) return Concat(builder, {front, x}, axis);
  CheckAxis(x, axis);
  const int64_t extent = x.shape()[axis];
  const Value history = builder.Resume({.name = absl::StrCat("history", axis),
                                        .kind = Site::Kind::kHistory,
                                        .extent = extent,
                                        .centred = padding.centred,
                                        .incomplete = padding.incomplete,
                                        .initial = front,
                                        .first = Slice(builder, x, axis, 0, extent > 0 ? 1 : 0)});
  Value joined = Concat(builder, {history, x}, axis);
  builder.Suspend(Slice(builder, joined, axis, extent, front.shape()[axis]));
  return joined;
}

Value Pad(Builder& builder, const Value& x, int axis, int64_t before, int64_t after,
          const Value& fill) {
  CheckAxis(x, axis);
  const auto padding = [&](int64_t length) {
    Shape shape = x.shape();
    shape[axis] = length;
    return Retype(Expand(builder, Reshape(fill, {}), shape), x.type());
  };
  Value padded =
      before != 0 ? Prepend(builder, padding(before), x, axis, {.centred = after > 0}) : x;
  if (after == 0) return padded;
  builder.NoteTrailingPad(after);
  return Concat(builder, {padded, padding(after)}, axis);
}

}  // namespace runnel
