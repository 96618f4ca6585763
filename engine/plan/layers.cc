#include "engine/plan/layers.h"

#include "engine/algebra/movement.h"
#include "engine/plan/copies.h"

namespace runnel {
namespace {

// A smaller layer is done in about the time that a search for zeros takes to pay.
constexpr int64_t kFewestWeightsToSkip = 16 << 10;

}  // namespace

std::optional<Matrix> CellProduct::ConstantWeights() const {
  const auto* matrix = std::get_if<Matrix>(&weights);
  return matrix != nullptr ? std::optional(matrix->Columns(first, width)) : std::nullopt;
}

std::vector<CellProduct> ProductsOf(const Recurrence& layer) {
  const int64_t sums = layer.cell.gates() * layer.hidden;
  const bool waits = layer.cell.kind == CellKind::kGru && !layer.cell.linear_before_reset;
  const int64_t early = waits ? sums - layer.hidden : sums;
  std::vector<CellProduct> products = {
      {layer.w, layer.w_bias, 0, sums, !layer.x_step.empty()},
      {layer.r, layer.r_bias, 0, early, layer.cell.quantize_hidden}};
  if (waits) products.push_back({layer.r, layer.r_bias, early, layer.hidden, false});
  return products;
}

Layer LayerOf(Planner& planner, const Matrix& weights, int64_t rows,
              std::optional<Address> row_step) {
  const SharedPacked& packed = planner.packer().Pack(weights, row_step.has_value());
  Layer layer{.weights = packed->panels, .row_step = row_step};
  layer.weights.data.constants = planner.Hold(FloatsOf(packed));
  layer.terms = planner.Floats(Offsets({layer.weights.words}, {1}));
  if (layer.weights.precision != Precision::kFloat32 && rows > 0) {
    layer.packed_rows = planner.ScratchRows(rows, layer.weights.rows);
  }
  return layer;
}

std::vector<int32_t> Connect(Planner& planner, Layer& layer, const Grid& grid) {
  const Panels& weights = layer.weights;
  if (weights.precision == Precision::kFloat32) {
    Operand operand = AsOperand(planner, grid);
    layer.skips_zeros = !planner.interleaved() && weights.is_packed() &&
                        operand.terms == layer.terms && weights.floats() >= kFewestWeightsToSkip &&
                        weights.depth <= Layer::kDeepestToSkip &&
                        planner.packer().AreFinite(weights);
    layer.terms = planner.Floats(std::move(operand.terms));
    return planner.Floats(operand.starts.ToVector());
  }
  const Rows rows = AsRows(planner, grid.Elements(), weights.depth);
  std::vector<int32_t> starts(grid.rows.size());
  for (int64_t row = 0; row < std::ssize(starts); ++row) starts[row] = rows[row];
  return starts;
}

}  // namespace runnel
