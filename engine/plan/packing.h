// Lays constants out as the kernels read them. Both layouts read the same panels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>

#include "engine/kernels/steps.h"
#include "engine/plan/weight_store.h"
#include "engine/program/primitives.h"

namespace runnel {

// Calls `put(index in the panels, row, column)` for each element of a [depth,width] matrix.
template <class Put>
void ForEachInPanels(int64_t depth, int64_t width, int64_t lanes, Put put) {
  for (int64_t first = 0; first < width; first += lanes) {
    const int64_t columns = std::min(lanes, width - first);
    for (int64_t row = 0; row < depth; ++row) {
      const int64_t start = first * PanelRows(depth) + row * lanes;
      for (int64_t i = 0; i < columns; ++i) put(start + i, row, first + i);
    }
  }
}

constexpr int64_t PanelFloats(int64_t depth, int64_t width, int64_t lanes) {
  return (width + lanes - 1) / lanes * lanes * PanelRows(depth);
}

// Serves one compilation, and packs a matrix once however often an unrolled loop uses it.
class Packer {
 public:
  explicit Packer(WeightStore& store) : store_(store) {}

  std::shared_ptr<const Buffer> Pack(const Matrix& matrix);
  // Pads `values` to whole vectors.
  std::shared_ptr<const Buffer> Table(const std::vector<float>& values);
  int64_t packed_bytes() const { return packed_bytes_; }

 private:
  using MatrixKey = std::tuple<SharedFloats, int64_t, int64_t, int64_t, int64_t, int64_t>;

  WeightStore& store_;
  std::map<MatrixKey, std::shared_ptr<const Buffer>> packed_;
  int64_t packed_bytes_ = 0;
};

}  // namespace runnel
