#include "engine/analysis/step_mixing.h"

#include <map>
#include <set>

#include "engine/analysis/dataflow.h"
#include "engine/analysis/sites.h"

namespace runnel {
namespace {

// Where the model's own state goes, by operation.
class StatePaths {
 public:
  StatePaths(const Program& program, const std::vector<StatePair>& pairs)
      : program_(program), feeds_state_(program.operations.size()) {
    if (pairs.empty()) return;
    inputs_behind_ = InputsBehindOperations(program);
    std::vector<const Slots*> new_state;
    for (const StatePair& pair : pairs) {
      inputs_.insert(
          static_cast<int>(FindPort(program.inputs, pair.input) - program.inputs.data()));
      new_state.push_back(&FindPort(program.outputs, pair.output)->slots);
    }
    feeds_state_ = OperationsBehind(program, new_state);
  }

  bool ComesFromState(Slot slot) const {
    if (inputs_.empty()) return false;
    return std::ranges::any_of(inputs_behind_[program_.blocks[program_.BlockOf(slot)].operation],
                               [&](int input) { return inputs_.contains(input); });
  }
  bool FeedsState(const Operation& operation) const {
    return feeds_state_[&operation - program_.operations.data()];
  }

 private:
  const Program& program_;
  std::set<int> inputs_;
  std::vector<std::set<int>> inputs_behind_;
  std::vector<bool> feeds_state_;
};

// What an operation reads for the results that end at each step.
struct Reading {
  std::map<int32_t, int64_t> values_by_step;
  // It reads a cache: a value that comes from state and from no step.
  bool reads_cache = false;
  bool reads_only_state_of_earlier_steps = true;
};

Reading ReadingOf(const Reaches& reaches, const StatePaths& paths, const Operation& operation) {
  Reading reading;
  const auto* product = std::get_if<Product>(&operation.primitive);
  const Slots& output = operation.outputs.front();
  int64_t values = 0;
  for (int64_t i = 0; i < output.size(); ++i) {
    const int32_t step = reaches[output[i]].latest;
    if (step < 0) continue;
    const bool is_as_before = product != nullptr && i % product->weights.columns != 0 &&
                              reaches[output[i - 1]].latest == step;
    if (!is_as_before) {
      std::vector<Slot> operands = OperandsOf(reaches.program(), output[i]);
      std::erase_if(operands, [&](Slot slot) {
        return reaches[slot].IsConstant() || reaches[slot].latest > step;
      });
      std::ranges::sort(operands);
      values = std::unique(operands.begin(), operands.end()) - operands.begin();
      for (const Slot slot : operands) {
        if (reaches[slot].latest == step) continue;
        const bool is_state = paths.ComesFromState(slot);
        reading.reads_cache |= is_state && !reaches[slot].HasSteps();
        reading.reads_only_state_of_earlier_steps &= is_state || !reaches[slot].HasSteps();
      }
    }
    reading.values_by_step[step] += values;
  }
  return reading;
}

// Whether results come at one stride all through the chunk, each from as many values.
bool IsSteady(const std::map<int32_t, int64_t>& values_by_step, int64_t steps) {
  const int64_t count = std::ssize(values_by_step);
  if (count < 2 || steps % count != 0) return false;
  int64_t next = values_by_step.begin()->first;
  for (const auto& [step, values] : values_by_step) {
    if (step != next || values != values_by_step.begin()->second) return false;
    next += steps / count;
  }
  return true;
}

}  // namespace

std::optional<std::string> NodeThatLosesHistory(const Specialiser& model, const Reaches& reaches,
                                                const std::vector<StatePair>& pairs) {
  const Program& program = reaches.program();
  std::vector<Site> kept;
  std::ranges::copy_if(program.sites, std::back_inserter(kept), [&](const Site& site) {
    return site.kind != Site::Kind::kHistory &&
           (model.carried.contains(site.name) || (!pairs.empty() && !IsHidden(program, site)));
  });
  std::set<std::string> exempt = StepwiseNodes(*model.graph, kept);
  for (const Site& site : kept) exempt.insert(site.node);

  const StatePaths paths(program, pairs);
  for (const Mixing& mixing : reaches.mixings()) {
    const Operation& operation = *mixing.operation;
    if (exempt.contains(operation.node)) continue;
    if (std::holds_alternative<Recurrence>(operation.primitive)) return operation.node;
    const Reading reading = ReadingOf(reaches, paths, operation);
    const bool is_unrolled_cell =
        reading.reads_only_state_of_earlier_steps && paths.FeedsState(operation);
    if (!reading.reads_cache && !is_unrolled_cell &&
        !IsSteady(reading.values_by_step, reaches.steps())) {
      return operation.node;
    }
  }
  return std::nullopt;
}

}  // namespace runnel
