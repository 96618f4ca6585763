#include "engine/passes/dataflow.h"

#include <algorithm>

namespace runnel {

Dataflow::Dataflow(const Program& program)
    : producers(program.blocks.size(), -1), readers(program.blocks.size()) {
  const int end = static_cast<int>(program.operations.size());
  const auto note = [&](const Slots& slots, int reader) {
    for (const int block : program.BlocksOf(slots)) readers[block].push_back(reader);
  };
  for (int index = 0; index < end; ++index) {
    const Operation& operation = program.operations[index];
    for (const Slots* operand : Operands(operation.primitive)) note(*operand, index);
    for (const Slots& output : operation.outputs) {
      if (!output.empty()) producers[program.BlockOf(output.low())] = index;
    }
  }
  for (const Port& output : program.outputs) note(output.slots, end);
  for (const Check& check : program.checks) note(Slots::Range(check.ok, 1), end);
}

std::optional<int> WholeBlock(const Program& program, const Slots& slots) {
  if (slots.empty()) return std::nullopt;
  const int index = program.BlockOf(slots.low());
  const Block& block = program.blocks[index];
  if (slots.size() != block.size || slots.high() != block.first + block.size - 1) {
    return std::nullopt;
  }
  return slots.At(slots.SortingOrder()).IsRange() ? std::optional(index) : std::nullopt;
}

Reordering::Reordering(const Slots& from, const Slots& to)
    : sources_(from == to ? IndexList::Range(0, to.size())
                          : from.SortingOrder().At(to.Plus(-to.low()))) {}

Slots Reordering::operator()(const Slots& slots) const { return slots.At(sources_); }

void RemoveEmptied(Program& program) {
  std::erase_if(program.operations,
                [](const Operation& operation) { return operation.outputs.empty(); });
}

}  // namespace runnel
