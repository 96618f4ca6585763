#include "engine/analysis/dataflow.h"

#include <absl/container/flat_hash_set.h>

#include "engine/overloaded.h"

namespace runnel {
namespace {

constexpr size_t kLargestCone = 2048;

void AppendRun(const Slots& slots, int64_t first, int64_t count, int64_t step,
               std::vector<Slot>& out) {
  for (int64_t i = 0; i < count && !slots.empty(); ++i) out.push_back(slots[first + i * step]);
}

void AppendRow(const Grid& grid, int64_t row, std::vector<Slot>& out) {
  for (int64_t column = 0; column < std::ssize(grid.columns); ++column) {
    out.push_back(grid.at(row, column));
  }
}

// `index` counts through y and then the last c.
void AppendSteps(const Recurrence& layer, int64_t index, std::vector<Slot>& out) {
  const int64_t row = index / layer.hidden % layer.batch;
  const int64_t step = index / layer.hidden / layer.batch;
  for (int64_t t = 0; t < layer.steps; ++t) {
    if (step == layer.steps || (layer.reverse ? t >= step : t <= step)) {
      AppendRun(layer.x, (t * layer.batch + row) * layer.width, layer.width, 1, out);
    }
  }
  AppendRun(layer.h, row * layer.hidden, layer.hidden, 1, out);
  AppendRun(layer.c, row * layer.hidden, layer.hidden, 1, out);
  AppendRun(layer.lengths, row, 1, 1, out);
}

}  // namespace

int64_t SlotCount(const Program& program) {
  return program.blocks.empty() ? 0 : program.blocks.back().first + program.blocks.back().size;
}

std::map<std::string, int64_t> SlotsByNode(const Program& program) {
  std::map<std::string, int64_t> sizes;
  for (const Block& block : program.blocks) {
    if (!block.values) sizes[program.operations[block.operation].node] += block.size;
  }
  return sizes;
}

const Operation& ProducerOf(const Program& program, Slot slot) {
  return program.operations[program.blocks[program.BlockOf(slot)].operation];
}

std::optional<MapOp> MapOpAt(const Program& program, Slot slot) {
  const Map* map = std::get_if<Map>(&ProducerOf(program, slot).primitive);
  return map != nullptr ? std::optional(map->code.front().op) : std::nullopt;
}

std::vector<Slot> OperandsOf(const Program& program, Slot slot) {
  const Operation& operation = ProducerOf(program, slot);
  const int64_t index = slot - operation.outputs.front().low();
  std::vector<Slot> operands;
  std::visit(
      Overloaded{
          [](const Input&) {},
          [](const Literal&) {},
          // Only a program that is to run has one.
          [](const While&) {},
          [&](const Map& map) {
            for (const Slots& operand : map.operands) operands.push_back(operand[index]);
          },
          [&](const Reduce& reduce) {
            AppendRow(reduce.a, index, operands);
            if (reduce.b) AppendRow(*reduce.b, index, operands);
          },
          [&](const Product& product) {
            AppendRow(product.a, index / product.weights.columns, operands);
          },
          [&](const DataProduct& p) {
            AppendRun(p.a, index / p.n * p.k, p.k, 1, operands);
            AppendRun(p.b, index / (p.m * p.n) * p.k * p.n + index % p.n, p.k, p.n, operands);
          },
          [&](const Recurrence& layer) { AppendSteps(layer, index, operands); },
          [&](const Lookup& lookup) { operands.push_back(lookup.index[index / lookup.width]); },
          [&](const Scatter& scatter) {
            const int64_t count = scatter.index.size();
            operands.push_back(scatter.table[index]);
            AppendRun(scatter.updates, index % scatter.width, count, scatter.width, operands);
            AppendRun(scatter.index, 0, count, 1, operands);
          },
          [&](const TopK& top) {
            const int64_t row = index % operation.outputs[0].size() / top.k;
            AppendRun(top.x, row * top.length, top.length, 1, operands);
          },
      },
      operation.primitive);
  return operands;
}

std::optional<InputElement> InputAt(const Program& program, Slot slot) {
  for (int input = 0; input < std::ssize(program.inputs); ++input) {
    const Slots& slots = program.inputs[input].slots;
    if (slot >= slots.low() && slot <= slots.high()) return InputElement{input, slot - slots.low()};
  }
  return std::nullopt;
}

std::vector<std::set<int>> InputsBehindOperations(const Program& program) {
  std::vector<std::set<int>> behind(program.operations.size());
  for (int input = 0; input < std::ssize(program.inputs); ++input) {
    const Slots& slots = program.inputs[input].slots;
    if (!slots.empty()) behind[program.blocks[program.BlockOf(slots[0])].operation] = {input};
  }
  for (size_t i = 0; i < behind.size(); ++i) {
    for (const Slots* operand : Operands(program.operations[i].primitive)) {
      for (const int block : program.BlocksOf(*operand)) {
        const std::set<int>& more = behind[program.blocks[block].operation];
        behind[i].insert(more.begin(), more.end());
      }
    }
  }
  return behind;
}

std::vector<bool> OperationsBehind(const Program& program,
                                   const std::vector<const Slots*>& values) {
  std::vector<bool> behind(program.operations.size());
  const auto mark = [&](const std::vector<const Slots*>& lists) {
    for (const Slots* slots : lists) {
      for (const int block : program.BlocksOf(*slots))
        behind[program.blocks[block].operation] = true;
    }
  };
  mark(values);
  for (size_t i = behind.size(); i-- > 0;) {
    if (behind[i]) mark(Operands(program.operations[i].primitive));
  }
  return behind;
}

std::vector<bool> SlotsBehindOutputs(const Program& program) {
  std::vector<bool> behind(SlotCount(program));
  const auto mark = [&](const Slots& slots) {
    for (int64_t i = 0; i < slots.size(); ++i) behind[slots[i]] = true;
  };
  for (const Port& output : program.outputs) mark(output.slots);
  for (size_t at = program.operations.size(); at-- > 0;) {
    const Operation& operation = program.operations[at];
    const auto* product = std::get_if<Product>(&operation.primitive);
    if (product == nullptr && !std::holds_alternative<Map>(operation.primitive) &&
        !std::holds_alternative<Reduce>(operation.primitive)) {
      for (const Slots* operand : Operands(operation.primitive)) mark(*operand);
      continue;
    }
    const Slots& output = operation.outputs.front();
    const int64_t row_size = product != nullptr ? product->weights.columns : 1;
    for (int64_t i = 0; i < output.size(); ++i) {
      if (!behind[output[i]]) continue;
      for (const Slot operand : OperandsOf(program, output[i])) behind[operand] = true;
      i += row_size - 1 - i % row_size;
    }
  }
  return behind;
}

std::vector<Slot> StepBack(const Program& program, Slot slot, Through through) {
  const std::optional<MapOp> op = MapOpAt(program, slot);
  if (const auto* scatter = std::get_if<Scatter>(&ProducerOf(program, slot).primitive)) {
    // As a Where would, between the table's element and an update.
    std::vector<Slot> operands = OperandsOf(program, slot);
    operands.resize(1 + std::min<int64_t>(scatter->index.size(), kLargestCone / 8));
    return operands;
  }
  if (!op) return {};
  std::vector<Slot> operands = OperandsOf(program, slot);
  if (through == Through::kMaps) return operands;
  switch (*op) {
    case MapOp::kToFloat16:
    case MapOp::kToBFloat16:
    case MapOp::kCast:
      return operands;
    case MapOp::kWhere:
      return {operands[1], operands[2]};
    case MapOp::kDiv:
      operands.pop_back();
      [[fallthrough]];
    case MapOp::kNeg:
    case MapOp::kAdd:
    case MapOp::kSub:
    case MapOp::kMul:
    case MapOp::kMin:
    case MapOp::kMax:
    case MapOp::kRound:
      if (through == Through::kLinear) return operands;
      [[fallthrough]];
    default:
      return {};
  }
}

std::vector<Slot> ConeOf(const Program& program, Slot slot, Through through) {
  std::vector<Slot> cone = {slot};
  absl::flat_hash_set<Slot> seen;
  for (size_t i = 0; i < cone.size() && cone.size() < kLargestCone; ++i) {
    for (const Slot operand : StepBack(program, cone[i], through)) {
      if (seen.insert(operand).second) cone.push_back(operand);
    }
  }
  return cone;
}

}  // namespace runnel
