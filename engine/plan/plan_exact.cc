// Plans the maps and reductions that compute in an integer type or float64.
#include "engine/plan/planner.h"

namespace runnel {
namespace {

// `slots` are the terms of each result in turn.
void AddExactStep(Planner& planner, ExactStep step, const Slots& slots, const Slots& output) {
  const Program& program = planner.program();
  const auto held_as = [&](Slot slot) { return program.blocks[program.BlockOf(slot)].type; };
  const Places places = planner.arena().PlacesOf(slots);
  step.terms.reserve(places.size());
  for (int64_t i = 0; i < slots.size(); ++i) {
    if (const std::optional<Datum> literal = program.LiteralAt(slots[i], step.type)) {
      if (step.constants.empty() || step.constants.back() != *literal) {
        step.constants.push_back(*literal);
      }
      step.terms.push_back(
          {.at = static_cast<int32_t>(step.constants.size()) - 1, .is_constant = true});
    } else {
      step.terms.push_back({.at = planner.Floats(places[i]), .held = held_as(slots[i])});
    }
  }
  step.out = planner.OutputRun(output);
  step.out_held = held_as(output.low());
  planner.Add(std::move(step));
}

}  // namespace

void PlanExactly(Planner& planner, const Map& map, const Slots& output) {
  const Map::Instruction& instruction = map.code[0];
  const int arity = Arity(instruction.op);
  std::vector<Slot> terms;
  terms.reserve(output.size() * arity);
  for (int64_t i = 0; i < output.size(); ++i) {
    for (int j = 0; j < arity; ++j) terms.push_back(map.operands[instruction.arguments[j]][i]);
  }
  AddExactStep(planner, {.op = instruction.op, .type = map.type, .terms_each = arity},
               Slots(std::move(terms)), output);
}

void PlanExactly(Planner& planner, const Reduce& reduce, const Slots& output) {
  AddExactStep(planner,
               {.op = Combiner(reduce.op),
                .type = reduce.type,
                .terms_each = static_cast<int32_t>(reduce.a.columns.size()),
                .reduces = true},
               reduce.a.Elements(), output);
}

}  // namespace runnel
