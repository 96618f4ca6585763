#include "cli/inputs/row_layout.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <vector>

namespace runnel {
namespace {

// The values in one step along `axis`. Other free axes are the batch, of size 1.
int64_t RowSize(Shape shape, size_t axis) {
  shape[axis] = 1;
  std::replace(shape.begin(), shape.end(), kAnySize, int64_t{1});
  return ElementCount(shape);
}

RowLayout Along(Shape shape, size_t axis, int64_t rows, bool elastic) {
  std::replace(shape.begin(), shape.end(), kAnySize, int64_t{1});
  shape[axis] = rows;
  return {std::move(shape), axis, elastic};
}

std::optional<RowLayout> Find(const TensorInfo& input, int64_t columns, int64_t free_rows) {
  const Shape& shape = input.shape;
  if (input.window != 0) {
    if (columns != input.channels) return std::nullopt;
    return RowLayout{{input.hop, columns}, 0, false};
  }
  if (input.time_axis && shape[*input.time_axis] == kAnySize) {
    if (columns != RowSize(shape, *input.time_axis)) return std::nullopt;
    return Along(shape, *input.time_axis, free_rows, true);
  }
  // The axis that can take the most: a free one, else the long one, else one of size 1.
  const auto capacity = [&](size_t axis) { return shape[axis] == kAnySize ? 2 : shape[axis] > 1; };
  std::optional<size_t> best;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (RowSize(shape, axis) != columns) continue;
    if (!best || capacity(axis) > capacity(*best)) best = axis;
  }
  if (best) return Along(shape, *best, shape[*best], shape[*best] == kAnySize);
  return std::nullopt;
}

// The long fixed axes that leave room for `columns`. Two mean that the input is square.
std::vector<int> FixedAxesFor(const Shape& shape, int64_t columns) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1 && RowSize(shape, axis) == columns) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

absl::StatusOr<RowLayout> LayOutRows(const TensorInfo& input, int64_t columns, int64_t free_rows,
                                     std::optional<int> row_axis) {
  if (const std::vector<int> axes = FixedAxesFor(input.shape, columns);
      input.window == 0 && axes.size() > 1) {
    const int axis = row_axis.value_or(input.time_axis.value_or(-1));
    if (std::ranges::count(axes, axis) > 0)
      return Along(input.shape, axis, input.shape[axis], false);
    return absl::InvalidArgumentError(
        absl::StrCat("its rows could go along more than one axis of '", input.name, "', which is ",
                     ShapeText(input.shape), "; choose with --row-axis ",
                     absl::StrJoin(axes, " or --row-axis ")));
  }
  if (input.window == 0 && !input.time_axis &&
      std::count(input.shape.begin(), input.shape.end(), kAnySize) > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("its rows could go along any free axis of '", input.name, "', which is ",
                     ShapeText(input.shape), "; fix all but one with --shape"));
  }
  if (std::optional<RowLayout> layout = Find(input, columns, free_rows)) return *layout;
  // One row for each chunk needs no axis.
  if (input.window == 0 && std::count(input.shape.begin(), input.shape.end(), kAnySize) == 0 &&
      ElementCount(input.shape) == columns) {
    return RowLayout{input.shape, input.shape.size(), false};
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "it has ", columns, " columns or channels, which do not fit '", input.name, "', shaped ",
      ShapeText(input.shape), "; pick a table's columns with --columns, or mix audio down"));
}

}  // namespace runnel
