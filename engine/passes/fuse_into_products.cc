#include <algorithm>
#include <utility>

#include "engine/passes/dataflow.h"
#include "engine/passes/optimise.h"

namespace runnel {
namespace {

constexpr size_t kMostEpilogues = 8;

bool RepeatsRow(const Slots& slots, int64_t width) {
  return slots == slots.At(IndexList::Offsets({slots.size() / width, width}, {0, 1}));
}

// The value of each of `width` columns, if `slots` are literals that are the same in every row.
std::vector<float> ColumnValues(const Program& program, const Slots& slots, int64_t width) {
  std::vector<float> columns(width);
  for (int64_t n = 0; n < width; ++n) {
    const std::optional<float> value = program.LiteralAt(slots[n]);
    if (!value) return {};
    columns[n] = *value;
  }
  return RepeatsRow(slots, width) ? columns : std::vector<float>();
}

// Makes `op(product, operand)` an epilogue, if it can be one. `operand` is in the product's order.
bool AddEpilogue(const Program& program, Product& product, MapOp op, const Slots& operand) {
  std::vector<float> columns = ColumnValues(program, operand, product.weights.columns);
  if (columns.empty() && op == MapOp::kMul && operand.IsRepeat() && product.scale.empty()) {
    product.scale = Slots::Range(operand[0], 1);
    product.epilogues.push_back({.op = op, .takes_scale = true});
    return true;
  }
  if (columns.empty()) {
    // Any other broadcast operand would have to be copied out in full, which a map does not need.
    const int64_t width = product.weights.columns;
    const int64_t spanned = operand.high() - operand.low() + 1;
    const bool is_dense = spanned >= operand.size() ||
                          (product.takes_bytes && spanned == width && RepeatsRow(operand, width));
    if (!Commutes(op) || !product.other.empty() || !is_dense || program.LiteralAt(operand.high())) {
      return false;
    }
    product.other = operand;
  } else if (op == MapOp::kSub) {
    op = MapOp::kAdd;
    for (float& column : columns) column = -column;
  }
  product.epilogues.push_back({op, std::move(columns)});
  return true;
}

}  // namespace

void FuseIntoProducts(Program& program) {
  const Dataflow flow(program);
  for (Operation& operation : program.operations) {
    const Map* map = std::get_if<Map>(&operation.primitive);
    if (map == nullptr || map->IsExact()) continue;
    const MapOp op = map->code[0].op;
    if (!Commutes(op) && op != MapOp::kSub && op != MapOp::kLeak && op != MapOp::kMax &&
        op != MapOp::kMin) {
      continue;
    }
    for (int side = 0; side < (Commutes(op) ? 2 : 1); ++side) {
      const int block = program.BlockOf(map->operands[side].low());
      Operation& source = program.operations[flow.producers[block]];
      auto* product = std::get_if<Product>(&source.primitive);
      if (product == nullptr || product->winograd || flow.readers[block].size() != 1 ||
          product->epilogues.size() == kMostEpilogues ||
          !WholeBlock(program, map->operands[side])) {
        continue;
      }
      const Reordering as_product(map->operands[side], source.outputs[0]);
      if (!AddEpilogue(program, *product, op, as_product(map->operands[1 - side]))) continue;
      // The product takes the map's place, since the other operand may not be ready before it.
      source.outputs = {as_product(operation.outputs[0])};
      operation = std::exchange(source, {});
      break;
    }
  }
  RemoveEmptied(program);
}

}  // namespace runnel
