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

// Calls `put(index in the panels, row, column)` for the first `rows` words of each column.
template <class Put>
void ForEachInPanels(const Panels& panels, int64_t rows, int64_t lanes, Put put) {
  for (int64_t first = 0; first < panels.width; first += lanes) {
    const int64_t columns = std::min(lanes, panels.width - first);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t start = first * panels.rows() + row * lanes;
      for (int64_t i = 0; i < columns; ++i) put(start + i, row, first + i);
    }
  }
}

inline int64_t PanelFloats(const Panels& panels, int64_t lanes) {
  return (panels.width + lanes - 1) / lanes * lanes * panels.rows();
}

// Serves one compilation, and packs a matrix once however often an unrolled loop uses it.
class Packer {
 public:
  Packer(WeightStore& store, Precision precision) : store_(store), precision_(precision) {}

  // The precision that the user asked for, if this CPU has it and a layer this large gains from it.
  Precision PrecisionFor(const Matrix& matrix) const;

  std::shared_ptr<const Buffer> Pack(const Matrix& matrix, const Panels& panels);
  // Pads `values` to whole vectors.
  std::shared_ptr<const Buffer> Table(const std::vector<float>& values);
  int64_t packed_bytes() const { return packed_bytes_; }

 private:
  using MatrixKey =
      std::tuple<SharedFloats, int64_t, int64_t, int64_t, int64_t, int64_t, Precision>;

  WeightStore& store_;
  Precision precision_;
  std::map<MatrixKey, std::shared_ptr<const Buffer>> packed_;
  int64_t packed_bytes_ = 0;
};

}  // namespace runnel
