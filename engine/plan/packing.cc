#include "engine/plan/packing.h"

namespace runnel {

std::shared_ptr<const Buffer> Packer::Pack(const Matrix& matrix) {
  auto& shared = packed_[{matrix.data, matrix.offset, matrix.rows, matrix.columns,
                          matrix.row_stride, matrix.column_stride}];
  if (shared) return shared;
  const int lanes = VectorLanes();
  Buffer panels(PanelFloats(matrix.rows, matrix.columns, lanes));
  ForEachInPanels(
      matrix.rows, matrix.columns, lanes,
      [&](int64_t index, int64_t row, int64_t column) { panels[index] = matrix.at(row, column); });
  packed_bytes_ += std::ssize(panels) * int64_t{sizeof(float)};
  return shared = store_.Share(std::move(panels));
}

std::shared_ptr<const Buffer> Packer::Table(const std::vector<float>& values) {
  Buffer table((values.size() + kMaxLanes - 1) / kMaxLanes * kMaxLanes);
  std::ranges::copy(values, table.begin());
  return store_.Share(std::move(table));
}

}  // namespace runnel
