#include "engine/plan/plan_quantizers.h"

#include <algorithm>
#include <array>
#include <optional>

#include "engine/algebra/movement.h"
#include "engine/plan/copies.h"

namespace runnel {
namespace {

struct Quantizer {
  const Slots* x;
  Slot scale;
  Slot zero_point;
  float least;
};

std::optional<Quantizer> AsQuantizer(const Program& program, const Map& map) {
  constexpr std::array kOps = {MapOp::kDiv, MapOp::kRound, MapOp::kAdd,
                               MapOp::kMax, MapOp::kMin,   MapOp::kSub};
  const int operands = static_cast<int>(map.operands.size());
  if (map.IsExact() || !std::ranges::equal(map.code, kOps, {}, &Map::Instruction::op) ||
      map.results != std::vector{operands + static_cast<int>(kOps.size()) - 1}) {
    return std::nullopt;
  }
  // Each instruction takes the result before it and, if it is binary, one slot for all elements.
  std::array<Slot, kOps.size()> with{};
  for (int i = 0; i < std::ssize(kOps); ++i) {
    const std::array<int, 3>& arguments = map.code[i].arguments;
    if (i > 0 && arguments[0] != operands + i - 1) return std::nullopt;
    if (Arity(kOps[i]) == 1) continue;
    if (arguments[1] >= operands || !map.operands[arguments[1]].IsRepeat()) return std::nullopt;
    with[i] = map.operands[arguments[1]][0];
  }
  const std::optional<float> least = program.LiteralAt(with[3]);
  if (with[2] != with[5] || !least || program.LiteralAt(with[4]) != *least + UINT8_MAX) {
    return std::nullopt;
  }
  return Quantizer{&map.operands[map.code[0].arguments[0]], with[0], with[2], *least};
}

bool TakesOnlyRowsOf(const Program& program, const Product& product, const Slots& bytes) {
  const Grid& a = product.a;
  const int64_t depth = product.weights.rows;
  const auto reads_them = [&](const Slots& slots) {
    return std::ranges::count(program.BlocksOf(slots), program.BlockOf(bytes.low())) > 0;
  };
  return product.takes_bytes && a.source == bytes && a.columns == Offsets({depth}, {1}) &&
         a.rows.size() * depth == bytes.size() &&
         a.rows == IndexList::Offsets({a.rows.size()}, {depth}) && !reads_them(product.other) &&
         !reads_them(product.scale);
}

// Those of a reader whose packed rows serve all readers of `bytes`, if there is one.
std::optional<Panels> PanelsOfReaders(Planner& planner, const Slots& bytes) {
  const Program& program = planner.program();
  std::optional<Panels> chosen;
  for (const int reader : planner.flow().readers[program.BlockOf(bytes.low())]) {
    if (reader == std::ssize(program.operations)) return std::nullopt;
    const auto* product = std::get_if<Product>(&program.operations[reader].primitive);
    if (product == nullptr || !TakesOnlyRowsOf(program, *product, bytes)) return std::nullopt;
    const Panels& panels = planner.packer().Pack(product->weights, /*takes_bytes=*/true)->panels;
    if (panels.precision != Precision::kInt8 || (chosen && chosen->depth != panels.depth)) {
      return std::nullopt;
    }
    if (!chosen || panels.has_offsets) chosen = panels;
  }
  return chosen;
}

}  // namespace

bool PlanQuantizer(Planner& planner, const Map& map, const Slots& output) {
  const std::optional<Quantizer> quantizer = AsQuantizer(planner.program(), map);
  const std::optional<Panels> panels = quantizer ? PanelsOfReaders(planner, output) : std::nullopt;
  if (!quantizer || !panels) return false;
  const int64_t count = output.size() / panels->depth;
  QuantizeStep step = {.weights = *panels,
                       .count = static_cast<int32_t>(count),
                       .in = AsRows(planner, *quantizer->x, panels->depth),
                       .scale = AsRun(planner, Slots::Range(quantizer->scale, 1)),
                       .zero_point = AsRun(planner, Slots::Range(quantizer->zero_point, 1)),
                       .least = quantizer->least};
  const int32_t pitch = planner.Padded(panels->rows);
  const Region region = planner.arena().Allocate(count * pitch);
  planner.arena().Assign(output, region, IndexList::Offsets({count, panels->depth}, {pitch, 0}));
  step.out = {planner.Floats(region.first), planner.Floats(pitch)};
  planner.Add(step);
  return true;
}

bool HasPackedRows(Planner& planner, const Product& product) {
  const Program& program = planner.program();
  const int producer = planner.flow().producers[program.BlockOf(product.a.source.low())];
  if (!product.takes_bytes || producer < 0) return false;
  const Operation& source = program.operations[producer];
  const auto* map = std::get_if<Map>(&source.primitive);
  return map != nullptr && AsQuantizer(program, *map) &&
         PanelsOfReaders(planner, source.outputs[0]);
}

}  // namespace runnel
