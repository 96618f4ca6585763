#include "engine/passes/optimise.h"

#include <algorithm>

#include "engine/passes/dataflow.h"
#include "engine/structure/sparse.h"

namespace runnel {

void Prune(Program& program) {
  std::vector<bool> needed(program.blocks.size());
  const auto need = [&](const Slots& slots) {
    for (const int block : program.BlocksOf(slots)) needed[block] = true;
  };
  const auto is_needed = [&](const Slots& output) {
    return !output.empty() && needed[program.BlockOf(output.low())];
  };
  for (const Port& output : program.outputs) need(output.slots);
  for (const Check& check : program.checks) need(Slots::Range(check.ok, 1));
  for (auto at = program.operations.rbegin(); at != program.operations.rend(); ++at) {
    if (Map* map = std::get_if<Map>(&at->primitive)) {
      for (int i = static_cast<int>(at->outputs.size()) - 1; i >= 0; --i) {
        if (is_needed(at->outputs[i])) continue;
        at->outputs.erase(at->outputs.begin() + i);
        map->results.erase(map->results.begin() + i);
      }
    }
    if (std::ranges::any_of(at->outputs, is_needed)) {
      for (const Slots* operand : Operands(at->primitive)) need(*operand);
    } else {
      at->outputs.clear();
    }
  }
  RemoveEmptied(program);
}

void SkipZeroTerms(Program& program) {
  for (Operation& operation : program.operations) {
    auto* product = std::get_if<Product>(&operation.primitive);
    if (product == nullptr || product->winograd || product->a.source.low() != kZeroSlot) continue;
    const Grid& a = product->a;
    std::vector<int64_t> terms;
    for (int64_t term = 0; term < std::ssize(a.columns); ++term) {
      int64_t row = 0;
      while (row < a.rows.size() && a.at(row, term) == kZeroSlot) ++row;
      if (row < a.rows.size()) terms.push_back(term);
    }
    if (!terms.empty() && terms.size() < a.columns.size() && AllAreFinite(product->weights)) {
      KeepTerms(*product, terms);
    }
  }
}

OptimisedProgram Optimise(Program& program, StatePorts state) {
  Prune(program);
  SkipZeroTerms(program);
  PutStateOnTheLeft(program, state);
  FuseIntoProducts(program);
  FuseMaps(program);
  Prune(program);
  const StateOrder order = OrderByState(program, state);
  return {program, Dataflow(program), order};
}

}  // namespace runnel
