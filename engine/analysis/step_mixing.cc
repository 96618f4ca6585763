#include "engine/analysis/step_mixing.h"

#include <map>
#include <set>
#include <utility>

#include "engine/analysis/dataflow.h"
#include "engine/analysis/sites.h"

namespace runnel {
namespace {

// Where the model's own state goes, by operation.
class StatePaths {
 public:
  StatePaths(const Program& program, const std::vector<StatePair>& pairs)
      : program_(program), feeds_state_(program.operations.size()), beside_state_(feeds_state_) {
    if (pairs.empty()) return;
    inputs_behind_ = InputsBehindOperations(program);
    std::vector<const Slots*> new_state;
    std::vector<const Slots*> answers;
    for (const Port& output : program.outputs) {
      if (std::ranges::count(pairs, output.name, &StatePair::output) == 0)
        answers.push_back(&output.slots);
    }
    for (const StatePair& pair : pairs) {
      inputs_.insert(
          static_cast<int>(FindPort(program.inputs, pair.input) - program.inputs.data()));
      new_state.push_back(&FindPort(program.outputs, pair.output)->slots);
    }
    feeds_state_ = OperationsBehind(program, new_state);
    if (!answers.empty()) feeds_answer_ = OperationsBehind(program, answers);
    MarkTermsBesideState();
  }

  bool ComesFromState(Slot slot) const {
    if (inputs_.empty()) return false;
    return std::ranges::any_of(inputs_behind_[program_.blocks[program_.BlockOf(slot)].operation],
                               [&](int input) { return inputs_.contains(input); });
  }
  bool FeedsState(const Operation& operation) const {
    return feeds_state_[&operation - program_.operations.data()];
  }

  bool OnlyRenewsState(const Operation& operation) const {
    return !feeds_answer_.empty() && !feeds_answer_[&operation - program_.operations.data()];
  }
  // Linear attention adds what it finds within the chunk to the product of a query and its state.
  bool IsSummedWithState(const Operation& operation) const {
    return beside_state_[&operation - program_.operations.data()];
  }

 private:
  bool IsProductOfState(Slot slot) const {
    const auto is_state = [&](Slot operand) {
      const std::optional<InputElement> element = InputAt(program_, operand);
      return element && inputs_.contains(element->input);
    };
    return std::ranges::any_of(ConeOf(program_, slot, Through::kLinear), [&](Slot term) {
      return std::holds_alternative<DataProduct>(ProducerOf(program_, term).primitive) &&
             std::ranges::any_of(OperandsOf(program_, term), is_state);
    });
  }

  // Goes back from each such sum, as far as the last layer with weights.
  void MarkTermsBesideState() {
    const auto mark = [&](const Slots& slots) {
      for (const int block : program_.BlocksOf(slots)) {
        beside_state_[program_.blocks[block].operation] = true;
      }
    };
    for (size_t i = beside_state_.size(); i-- > 0;) {
      const Operation& operation = program_.operations[i];
      if (std::holds_alternative<Product>(operation.primitive) ||
          std::holds_alternative<Recurrence>(operation.primitive)) {
        beside_state_[i] = false;
      }
      const Map* map = std::get_if<Map>(&operation.primitive);
      const auto holds_state = [&](const Slots& term) {
        return !term.empty() && ComesFromState(term[0]) && IsProductOfState(term[0]);
      };
      const bool is_such_sum = map != nullptr && map->code.front().op == MapOp::kAdd &&
                               std::ranges::count_if(map->operands, holds_state) == 1;
      if (!beside_state_[i] && !is_such_sum) continue;
      for (const Slots* operand : Operands(operation.primitive)) mark(*operand);
    }
  }

  const Program& program_;
  std::set<int> inputs_;
  std::vector<std::set<int>> inputs_behind_;
  std::vector<bool> feeds_state_;
  std::vector<bool> beside_state_;
  std::vector<bool> feeds_answer_;
};

// What an operation reads for the results that end at each step.
struct Reading {
  std::map<int32_t, int64_t> values_by_step;
  // It reads a cache: a value that comes from state and from no step.
  bool reads_cache = false;
  bool reads_only_state_of_earlier_steps = true;
};

Reading ReadingOf(const Reaches& reaches, const StatePaths& paths,
                  const std::vector<bool>& is_needed, const Operation& operation) {
  Reading reading;
  const auto* product = std::get_if<Product>(&operation.primitive);
  const Slots& output = operation.outputs.front();
  int64_t values = 0;
  std::pair<int64_t, int32_t> last_row(-1, -1);
  for (int64_t i = 0; i < output.size(); ++i) {
    const int32_t step = reaches[output[i]].latest;
    if (step < 0 || !is_needed[output[i]]) continue;
    // The results in one row of a product read the same values.
    const std::pair<int64_t, int32_t> row(product != nullptr ? i / product->weights.columns : i,
                                          step);
    if (std::exchange(last_row, row) != row) {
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

// The first node whose constants differ from step to step, if any.
std::optional<std::string> NodeThatCountsSteps(const Reaches& reaches) {
  for (const Operation& operation : reaches.program().operations) {
    const Map* map = std::get_if<Map>(&operation.primitive);
    if (map == nullptr) continue;
    // For each step, the least and the greatest.
    std::map<int32_t, std::pair<float, float>> bounds;
    for (int64_t i = 0; i < operation.outputs[0].size(); ++i) {
      const Reach& result = reaches[operation.outputs[0][i]];
      for (const Slots& operand : map->operands) {
        const Reach& term = reaches[operand[i]];
        if (!result.HasSteps() || !term.IsConstant()) continue;
        auto& [low, high] =
            bounds.try_emplace(result.latest, term.constant, term.constant).first->second;
        low = std::min(low, term.constant);
        high = std::max(high, term.constant);
      }
    }
    const auto differs = [&](const auto& step) { return step.second != bounds.begin()->second; };
    if (std::ranges::any_of(bounds, differs)) return operation.node;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> NodeThatLosesHistory(const Specialiser& model, const Reaches& reaches,
                                                const std::vector<StatePair>& pairs) {
  const Program& program = reaches.program();
  std::vector<Site> kept;
  std::ranges::copy_if(program.sites, std::back_inserter(kept), [&](const Site& site) {
    return site.kind != Site::Kind::kHistory &&
           (model.carried.contains(site.name) ||
            (!pairs.empty() && !IsHidden(model, program, site)));
  });
  std::set<std::string> exempt = StepwiseNodes(*model.graph, kept);
  for (const Site& site : kept) exempt.insert(site.node);

  const StatePaths paths(program, pairs);
  // A causal convolution may pad both ends, and drop what it computes from the padding behind.
  std::vector<bool> is_needed;
  for (const Mixing& mixing : reaches.mixings()) {
    const Operation& operation = *mixing.operation;
    if (exempt.contains(operation.node) || paths.IsSummedWithState(operation)) continue;
    if (std::holds_alternative<Recurrence>(operation.primitive)) return operation.node;
    if (paths.OnlyRenewsState(operation) && mixing.first_result == reaches.steps() - 1) continue;
    if (is_needed.empty()) is_needed = SlotsBehindOutputs(program);
    const Reading reading = ReadingOf(reaches, paths, is_needed, operation);
    const bool is_unrolled_cell = reading.values_by_step.size() == 1 &&
                                  reading.reads_only_state_of_earlier_steps &&
                                  paths.FeedsState(operation);
    if (!reading.reads_cache && !is_unrolled_cell &&
        !IsSteady(reading.values_by_step, reaches.steps())) {
      return operation.node;
    }
  }
  // A running mean whose count the exporter wrote out would go on dividing by that.
  const bool carries_sum = std::ranges::any_of(kept, [&](const Site& site) {
    return site.kind == Site::Kind::kSum && model.carried.contains(site.name);
  });
  return carries_sum ? NodeThatCountsSteps(reaches) : std::nullopt;
}

}  // namespace runnel
