#include "engine/plan/cell_group.h"

#include <algorithm>
#include <utility>

namespace runnel {
namespace {

// A stack's layers are this many steps apart: enough to fill the tiles of an input product.
constexpr int32_t kStepsInStackedBlock = 12;

int64_t VectorsOfSums(const Recurrence& layer) {
  return (layer.cell.gates() * layer.hidden - 1) / VectorLanes() + 1;
}

bool ReadsAnOutput(const Program& program, const Slots& slots, const Operation& operation) {
  const std::vector<int> blocks = program.BlocksOf(slots);
  return std::ranges::any_of(operation.outputs, [&](const Slots& output) {
    return !output.empty() && std::ranges::binary_search(blocks, program.BlockOf(output.low()));
  });
}

}  // namespace

bool IsSmallCell(const Program& program, const Recurrence& layer) {
  const Cell& cell = layer.cell;
  const bool has_one_product = cell.kind != CellKind::kGru || cell.linear_before_reset;
  return layer.batch == 1 &&
         layer.hidden <= int64_t{RecurrenceStep::kMostSmallVectors} * VectorLanes() &&
         cell.IsPlain() && has_one_product && !cell.quantize_hidden && layer.lengths.empty() &&
         layer.peepholes.empty() && std::holds_alternative<Matrix>(layer.w) &&
         std::holds_alternative<Matrix>(layer.r) && program.Literals(layer.w_bias) &&
         program.Literals(layer.r_bias);
}

std::optional<int> CellGroup::LagOf(const Program& program, const Operation& next) const {
  const auto* layer = std::get_if<Recurrence>(&next.primitive);
  if (layer == nullptr || layer->steps == 1 || members_.size() == CellGroupStep::kMostLayers ||
      !IsSmallCell(program, *layer)) {
    return std::nullopt;
  }
  int lag = 0;
  for (size_t i = 0; i < members_.size(); ++i) {
    const auto& member = std::get<Recurrence>(members_[i]->primitive);
    if (member.cell.kind != layer->cell.kind || member.steps != layer->steps ||
        VectorsOfSums(member) != VectorsOfSums(*layer)) {
      return std::nullopt;
    }
    for (const Slots* operand : Operands(next.primitive)) {
      if (!ReadsAnOutput(program, *operand, *members_[i])) continue;
      const bool is_stacked = operand == &layer->x && *operand == members_[i]->outputs[0] &&
                              member.reverse == layer->reverse;
      if (!is_stacked) return std::nullopt;
      lag = step_.lags[i] + 1;
    }
  }
  return lag;
}

void CellGroup::Add(const Program& program, const Operation& operation, RecurrenceStep step) {
  step_.lags.push_back(LagOf(program, operation).value_or(0));
  step_.layers.push_back(std::move(step));
  members_.push_back(&operation);
}

Step CellGroup::Take() {
  members_.clear();
  CellGroupStep step = std::exchange(step_, {});
  if (step.layers.size() == 1) return std::move(step.layers[0]);
  if (std::ranges::max(step.lags) > 0) {
    for (RecurrenceStep& layer : step.layers) {
      layer.steps_ahead = std::min(layer.steps_ahead, kStepsInStackedBlock);
    }
  }
  return step;
}

}  // namespace runnel
