// Plans the primitives that read or write where a stream's data says.
#include "engine/plan/plan_by_data.h"

#include "engine/plan/copies.h"
#include "engine/plan/layers.h"

namespace runnel {
namespace {

DataType HeldIn(const Program& program, const Slots& output) {
  return program.blocks[program.BlockOf(output.low())].type;
}

// Among the constants if it is all literals.
Address TableAt(Planner& planner, const Slots& table, DataType held) {
  const SharedFloats words = planner.program().LiteralWords(table, held);
  return words ? Address{planner.Hold(words)} : Address{nullptr, AsWords(planner, table)};
}

}  // namespace

RowUpdates PlanUpdates(Planner& planner, const Scatter& scatter) {
  return {.rows = static_cast<int32_t>(scatter.table.size() / scatter.width),
          .width = static_cast<int32_t>(scatter.width),
          .count = static_cast<int32_t>(scatter.index.size()),
          .indices = AsWords(planner, scatter.index),
          .values = AsWords(planner, scatter.updates),
          .op = scatter.op,
          .type = scatter.type};
}

void PlanOperation(Planner& planner, const Scatter& scatter, const std::vector<Slots>& outputs) {
  const Program& program = planner.program();
  ScatterStep step{.table = TableAt(planner, scatter.table, HeldAs(scatter.type)),
                   .updates = PlanUpdates(planner, scatter)};
  const std::optional<int> block = WholeBlock(program, scatter.table);
  if (block && step.table.constants == nullptr && planner.IsLastReadOf(*block) &&
      step.table.offset == planner.Floats(planner.arena().RegionOf(*block).first)) {
    step.out = planner.OutputRun(outputs[0], planner.arena().TakeRegionOf(*block));
  } else {
    step.out = planner.OutputRun(outputs[0]);
  }
  planner.Add(step);
}

void PlanOperation(Planner& planner, const Lookup& lookup, const std::vector<Slots>& outputs) {
  const DataType held = HeldIn(planner.program(), outputs[0]);
  LookupStep step{.rows = static_cast<int32_t>(lookup.rows),
                  .width = static_cast<int32_t>(lookup.width * WordsPerElement(held)),
                  .in_state = lookup.in_state};
  if (const auto* matrix = std::get_if<Matrix>(&lookup.table)) {
    step.table = {planner.Hold(FloatsOf(planner.packer().PackRows(*matrix)))};
  } else if (!lookup.in_state) {
    step.table = TableAt(planner, std::get<Slots>(lookup.table), held);
  }
  step.count = static_cast<int32_t>(lookup.index.size());
  step.indices = AsWords(planner, lookup.index);
  step.out = planner.OutputRun(outputs[0]);
  planner.Add(step);
}

void PlanOperation(Planner& planner, const TopK& top, const std::vector<Slots>& outputs) {
  TopKStep step{.held = HeldIn(planner.program(), outputs[0]),
                .largest = top.largest,
                .rows = static_cast<int32_t>(top.x.size() / top.length),
                .length = static_cast<int32_t>(top.length),
                .k = static_cast<int32_t>(top.k),
                .x = AsWords(planner, top.x),
                .values = planner.OutputRun(outputs[0]),
                .positions = planner.OutputRun(outputs[1])};
  step.scratch =
      planner.Floats(planner.Scratch(int64_t{step.candidates()} * TopKStep::kCandidateWords));
  planner.Add(step);
}

}  // namespace runnel
