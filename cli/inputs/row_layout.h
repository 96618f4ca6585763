// How the rows of a table, or the samples of a recording, fill a model's input.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>

#include "pipeline/description.h"

namespace runnel {

struct RowLayout {
  // Of one chunk. `axis` counts its rows, and is kAnySize if it takes all that there are.
  Shape shape;
  size_t axis = 0;
  // Whether the last chunk may have fewer rows.
  bool elastic = false;

  // An `axis` past the last means that one row fills the chunk.
  int64_t rows() const { return axis < shape.size() ? shape[axis] : 1; }
};

// `free_rows` is the number of rows to put on a time axis. `row_axis` is the user's choice, which
// is needed where several axes would fit.
absl::StatusOr<RowLayout> LayOutRows(const TensorInfo& input, int64_t columns, int64_t free_rows,
                                     std::optional<int> row_axis = {});

}  // namespace runnel
