#include "engine/passes/state_order.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace runnel {
namespace {

class BlockSet {
 public:
  explicit BlockSet(const Program& program) : program_(program), has_(program.blocks.size()) {}

  void Add(const Slots& slots) {
    for (const int block : program_.BlocksOf(slots)) has_[block] = true;
  }
  bool Meets(const Slots& slots) const {
    return std::ranges::any_of(program_.BlocksOf(slots), [&](int block) { return has_[block]; });
  }
  bool HasAnOutputOf(const Operation& operation) const {
    return std::ranges::any_of(operation.outputs, [&](const Slots& out) { return Meets(out); });
  }

 private:
  const Program& program_;
  std::vector<bool> has_;
};

bool ReadsStateWhereItLies(const Operation& operation) {
  const auto* lookup = std::get_if<Lookup>(&operation.primitive);
  return lookup != nullptr && lookup->in_state.has_value();
}

BlockSet MadeFromState(const Program& program, StatePorts state) {
  BlockSet blocks(program);
  for (const int input : state.inputs) blocks.Add(program.inputs[input].slots);
  for (const Operation& operation : program.operations) {
    const auto is_from_state = [&](const Slots* operand) { return blocks.Meets(*operand); };
    if (ReadsStateWhereItLies(operation) ||
        std::ranges::any_of(Operands(operation.primitive), is_from_state)) {
      for (const Slots& output : operation.outputs) blocks.Add(output);
    }
  }
  return blocks;
}

BlockSet NeededBeforeStateChanges(const Program& program, StatePorts state) {
  BlockSet blocks(program);
  for (const int output : state.outputs) blocks.Add(program.outputs[output].slots);
  for (auto at = program.operations.rbegin(); at != program.operations.rend(); ++at) {
    if (ReadsStateWhereItLies(*at)) blocks.Add(at->outputs[0]);
    if (!blocks.HasAnOutputOf(*at)) continue;
    for (const Slots* operand : Operands(at->primitive)) blocks.Add(*operand);
  }
  return blocks;
}

bool OnlyItsStartIsIn(const BlockSet& blocks, const Operation& operation) {
  const auto* layer = std::get_if<Recurrence>(&operation.primitive);
  return layer != nullptr &&
         std::ranges::none_of(Operands(operation.primitive), [&](const Slots* operand) {
           return operand != &layer->h && operand != &layer->c && blocks.Meets(*operand);
         });
}

}  // namespace

void PutStateOnTheLeft(Program& program, StatePorts state) {
  if (state.inputs.empty()) return;
  const BlockSet from_state = MadeFromState(program, state);
  for (Operation& operation : program.operations) {
    auto* map = std::get_if<Map>(&operation.primitive);
    if (map != nullptr && !map->IsExact() && map->code[0].op == MapOp::kAdd &&
        !from_state.Meets(map->operands[0]) && from_state.Meets(map->operands[1])) {
      std::swap(map->operands[0], map->operands[1]);
    }
  }
}

StateOrder OrderByState(Program& program, StatePorts state) {
  if (state.inputs.empty()) return {};
  const BlockSet from_state = MadeFromState(program, state);
  const BlockSet needed = NeededBeforeStateChanges(program, state);
  std::vector<Operation> before, through, after;
  for (Operation& operation : program.operations) {
    const bool is_given = std::holds_alternative<Input>(operation.primitive);
    std::vector<Operation>& part = is_given                              ? before
                                   : !needed.HasAnOutputOf(operation)    ? after
                                   : from_state.HasAnOutputOf(operation) ? through
                                                                         : before;
    part.push_back(std::move(operation));
  }
  const StateOrder order = {
      .first = static_cast<int>(before.size()),
      .end = static_cast<int>(before.size() + through.size()),
      .opens_with_cell = !through.empty() && OnlyItsStartIsIn(from_state, through[0])};
  program.operations = std::move(before);
  std::ranges::move(through, std::back_inserter(program.operations));
  std::ranges::move(after, std::back_inserter(program.operations));
  return order;
}

}  // namespace runnel
