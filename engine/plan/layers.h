// Makes the kernels' layers from constant weights.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/plan/planner.h"

namespace runnel {

// One of a cell's products: sums [first, first + width) of `weights`, with their `bias`.
struct CellProduct {
  Factors weights;
  Slots bias;
  int64_t first;
  int64_t width;
  bool takes_bytes;

  // Nothing if each stream has its own.
  std::optional<Matrix> ConstantWeights() const;
};

// That of the input, that of the state, and that of a GRU's last gate if it waits for the reset
// gate.
std::vector<CellProduct> ProductsOf(const Recurrence& layer);

// A layer for up to `rows` contiguous rows at a time, or with 0 for rows that come packed. See
// Layer for `row_step`.
Layer LayerOf(Planner& planner, const Matrix& weights, int64_t rows,
              std::optional<Address> row_step);

// Points `layer` at the rows of `grid`, and returns where each starts.
std::vector<int32_t> Connect(Planner& planner, Layer& layer, const Grid& grid);

}  // namespace runnel
