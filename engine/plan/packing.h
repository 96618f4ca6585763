// Lays constants out as the kernels read them. Both layouts read the same panels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "engine/kernels/steps.h"
#include "engine/plan/weight_store.h"
#include "engine/program/primitives.h"

namespace runnel {

// Calls `put(index in the panels, row, column)` for the first `rows` words of each column.
template <class Put>
void ForEachInPanels(const Panels& panels, int64_t rows, Put put) {
  // Columns go a cache line at a time, which suits a source in either order.
  for (int32_t column = 0; column < panels.width;) {
    const int32_t first = column / panels.panel_width * panels.panel_width;
    const int32_t end = std::min({column + kMaxLanes, first + panels.panel_width, panels.width});
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t start = int64_t{first} * panels.rows + row * panels.WidthAt(first) - first;
      for (int64_t i = column; i < end; ++i) put(start + i, row, i);
    }
    column = end;
  }
}

// Serves one compilation, and packs a matrix once however often an unrolled loop uses it.
class Packer {
 public:
  struct Packed {
    Panels panels;
    SharedConstants data;
  };

  Packer(WeightStore& store, Precision precision) : store_(store), precision_(precision) {}

  // In the precision that the user asked for, if this CPU has it, and these weights are many enough
  // to gain from it and even enough to bear it. If the model has rounded both them and the rows
  // that they multiply to bytes, int8 loses nothing and needs no asking.
  const Packed& Pack(const Matrix& matrix, bool takes_bytes);
  // Zero times an infinite weight is NaN, so only finite ones may be skipped, or narrowed.
  bool AreFinite(const Panels& panels) const {
    return !not_finite_.contains(panels.data.constants);
  }
  SharedConstants Table(std::span<const float> values) { return store_.Share(values); }
  int64_t packed_bytes() const { return packed_bytes_; }

 private:
  using MatrixKey = std::tuple<SharedFloats, int64_t, int64_t, int64_t, int64_t, int64_t, bool>;

  WeightStore& store_;
  Precision precision_;
  std::map<MatrixKey, Packed> packed_;
  std::set<const float*> not_finite_;
  int64_t packed_bytes_ = 0;
};

}  // namespace runnel
