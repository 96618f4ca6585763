#include "engine/analysis/state_evidence.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/analysis/dataflow.h"
#include "engine/analysis/sites.h"

namespace runnel {
namespace {

constexpr size_t kMaxSampledBlocks = 128;
constexpr size_t kMaxPathSteps = 4096;

// For each slot of a cell's new state, the slot that the same element started from.
using StartOf = absl::flat_hash_map<Slot, Slot>;

bool StartsFromData(const Site& site) {
  return IsRecurrent(site) && !site.initial.IsConstant() && !site.last.IsConstant() &&
         site.initial.size() == site.last.size();
}

StartOf StartsOfCells(const Program& program) {
  StartOf starts;
  for (const Site& site : program.sites) {
    if (!StartsFromData(site)) continue;
    for (int64_t i = 0; i < site.last.size(); ++i) {
      const Slot start = site.initial.slots()[i];
      const Slot end = site.last.slots()[i];
      // A cell may go on from where an earlier one ended.
      const auto earlier = starts.find(start);
      if (start != end) {
        starts.try_emplace(end, Slot{earlier != starts.end() ? earlier->second : start});
      }
    }
  }
  return starts;
}

// A start may be masked or blended on its way to the cell, as at the end of an episode.
std::vector<InputElement> InputsIn(const Program& program, Slot slot) {
  std::vector<InputElement> elements;
  for (const Slot source : ConeOf(program, slot, Through::kLinear)) {
    if (const std::optional<InputElement> element = InputAt(program, source)) {
      elements.push_back(*element);
    }
  }
  return elements;
}

bool Holds(const Program& program, Slot slot, InputElement element) {
  return std::ranges::count(InputsIn(program, slot), element) > 0;
}

// Some elements from each block. Those between the ends tell a transposed block from a straight
// one.
std::set<int64_t> SampleElements(const Program& program, const Slots& slots) {
  std::map<int, std::vector<int64_t>> by_block;
  for (int64_t i = 0; i < slots.size() && by_block.size() <= kMaxSampledBlocks; ++i) {
    by_block[program.BlockOf(slots[i])].push_back(i);
  }
  std::set<int64_t> samples;
  for (const auto& [block, elements] : by_block) {
    const size_t count = elements.size();
    for (const size_t at : {size_t{0}, 1 % count, count / 2, count - 1}) {
      samples.insert(elements[at]);
    }
  }
  return samples;
}

bool IsReturned(const Program& program, Slot slot) {
  return std::ranges::any_of(program.outputs, [&](const Port& output) {
    return output.slots.IsRange() && slot >= output.slots.low() && slot <= output.slots.high();
  });
}

bool IsSum(std::optional<MapOp> op) { return op == MapOp::kAdd || op == MapOp::kSub; }

// A sigmoid, or the upper clamp of a hard one.
bool IsGate(const Program& program, Slot slot) {
  const std::optional<MapOp> op = MapOpAt(program, slot);
  return op == MapOp::kSigmoid ||
         (op == MapOp::kMin && program.LiteralAt(OperandsOf(program, slot)[1]) == 1.0F);
}

bool IsProduct(const Program& program, Slot slot) {
  const Primitive& primitive = ProducerOf(program, slot).primitive;
  const Reduce* reduce = std::get_if<Reduce>(&primitive);
  return std::holds_alternative<Product>(primitive) ||
         std::holds_alternative<DataProduct>(primitive) || (reduce != nullptr && reduce->b);
}

// Whether something new is mixed in, rather than inputs and gates alone.
bool HasCandidate(const Program& program, Slot slot) {
  return std::ranges::any_of(ConeOf(program, slot, Through::kLinear), [&](Slot term) {
    return StepBack(program, term, Through::kLinear).empty() && !IsGate(program, term) &&
           !InputAt(program, term) && !program.LiteralAt(term);
  });
}

bool AnyProductReads(const Program& program, const std::vector<Slot>& cone, InputElement element) {
  return std::ranges::any_of(cone, [&](Slot slot) {
    return IsProduct(program, slot) &&
           std::ranges::any_of(OperandsOf(program, slot),
                               [&](Slot operand) { return Holds(program, operand, element); });
  });
}

// The gates of a GRU or an LSTM read the old state, and not only what another cell made of it.
bool GatesReadAnInput(const Program& program, Slot slot) {
  const auto is_input = [&](Slot operand) {
    const auto is_gate = [&](Slot term) { return IsGate(program, term); };
    return !InputsIn(program, operand).empty() &&
           std::ranges::none_of(ConeOf(program, operand, Through::kLinear), is_gate);
  };
  return std::ranges::any_of(ConeOf(program, slot, Through::kMaps), [&](Slot term) {
    return IsProduct(program, term) && std::ranges::any_of(OperandsOf(program, term), is_input);
  });
}

// The first sampled element of the output that passes `test(slot, element of the input)`.
template <class Test>
std::optional<Landing> FindElement(const Program& program, int input, int output, Test test) {
  const Slots& slots = program.outputs[output].slots;
  for (const int64_t i : SampleElements(program, slots)) {
    if (test(slots[i], InputElement{input, i})) {
      return Landing{input, output, ProducerOf(program, slots[i]).node};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Landing> FindLandings(const Program& program) {
  const StartOf starts = StartsOfCells(program);
  std::map<std::pair<int, int>, Landing> landings;
  for (int output = 0; output < std::ssize(program.outputs) && !starts.empty(); ++output) {
    const Slots& slots = program.outputs[output].slots;
    for (int64_t i = 0; i < slots.size(); ++i) {
      for (const Slot copied : ConeOf(program, slots[i], Through::kCopies)) {
        const auto start = starts.find(copied);
        if (start == starts.end()) continue;
        for (const InputElement read : InputsIn(program, start->second)) {
          if (program.inputs[read.input].slots.size() != slots.size()) continue;
          const auto [entry, is_new] = landings.try_emplace({read.input, output});
          if (is_new) entry->second = {read.input, output, ProducerOf(program, copied).node};
          entry->second.in_place &= read.index == i;
          ++entry->second.elements;
        }
      }
    }
  }
  std::vector<Landing> found;
  found.reserve(landings.size());
  for (const auto& [pair, landing] : landings) found.push_back(landing);
  return found;
}

std::set<int> InputsReadAsState(const Program& program) {
  std::set<int> inputs;
  for (const Site& site : program.sites) {
    if (!StartsFromData(site) || site.initial.size() == 0) continue;
    for (const InputElement read : InputsIn(program, site.initial.slots()[0])) {
      if (program.inputs[read.input].slots.size() >= site.initial.size()) inputs.insert(read.input);
    }
  }
  return inputs;
}

bool UnrolledCells::SeesData(Slot slot, int input, const std::set<int>& data) {
  if (inputs_behind_.empty()) inputs_behind_ = InputsBehindOperations(program_);
  return std::ranges::any_of(inputs_behind_[program_.blocks[program_.BlockOf(slot)].operation],
                             [&](int other) { return other != input && data.contains(other); });
}

// The elements of `input` that reach `slot` through a gate and a sum, and no non-linearity.
std::set<int64_t> UnrolledCells::GatedElements(Slot slot, int input, const std::set<int>& data) {
  const auto holds_gate = [&](Slot factor) {
    return std::ranges::any_of(ConeOf(program_, factor, Through::kLinear), [&](Slot term) {
      return IsGate(program_, term) && SeesData(term, input, data);
    });
  };
  using Path = std::tuple<Slot, bool /*gated*/, bool /*summed*/>;
  std::vector<Path> pending = {{slot, false, false}};
  std::set<Path> seen;
  std::set<int64_t> elements;
  while (!pending.empty() && seen.size() < kMaxPathSteps) {
    const auto [at, gated, summed] = pending.back();
    pending.pop_back();
    if (!seen.emplace(at, gated, summed).second) continue;
    const std::optional<InputElement> element = InputAt(program_, at);
    if (element && element->input == input && gated && summed) elements.insert(element->index);
    const std::optional<MapOp> op = MapOpAt(program_, at);
    const std::vector<Slot> operands = StepBack(program_, at, Through::kLinear);
    for (size_t i = 0; i < operands.size(); ++i) {
      // Only a sum outside the gate counts: (x + noise) * mask is still a mask.
      pending.emplace_back(operands[i], gated || (op == MapOp::kMul && holds_gate(operands[1 - i])),
                           summed || (!gated && IsSum(op)));
    }
  }
  return elements;
}

std::optional<Landing> UnrolledCells::GatedUpdate(int input, int output,
                                                  const std::set<int>& data) {
  std::optional<Landing> landing;
  const Slots& slots = program_.outputs[output].slots;
  for (const int64_t i : SampleElements(program_, slots)) {
    const std::set<int64_t> read = GatedElements(slots[i], input, data);
    if (read.empty() || !HasCandidate(program_, slots[i])) continue;
    if (!landing) {
      landing = Landing{.input = input,
                        .output = output,
                        .node = ProducerOf(program_, slots[i]).node,
                        .is_weak = true};
    }
    landing->is_weak = landing->is_weak && !GatesReadAnInput(program_, slots[i]);
    landing->in_place &= read.contains(i);
  }
  return landing;
}

std::optional<Landing> UnrolledCells::LstmOutput(int input, int output, const std::set<int>& data,
                                                 const std::vector<bool>& new_state,
                                                 bool projected) {
  const auto is_gated_cell = [&](Slot slot, InputElement element) {
    if (new_state[slot] || Holds(program_, slot, element)) return false;
    const std::vector<Slot> cone = ConeOf(program_, slot, Through::kMaps);
    return std::ranges::any_of(ConeOf(program_, slot, Through::kLinear),
                               [&](Slot term) { return IsGate(program_, term); }) &&
           std::ranges::any_of(cone, [&](Slot term) { return new_state[term]; }) &&
           AnyProductReads(program_, cone, element) && SeesData(slot, input, data);
  };
  return FindElement(program_, input, output, [&](Slot slot, InputElement element) {
    if (!projected) return is_gated_cell(slot, element);
    return std::ranges::any_of(ConeOf(program_, slot, Through::kLinear), [&](Slot term) {
      if (!IsProduct(program_, term)) return false;
      const std::vector<Slot> row = OperandsOf(program_, term);
      // What is itself an output is the state, and this product only reads it.
      return !row.empty() && !IsReturned(program_, row.front()) &&
             is_gated_cell(row.front(), element);
    });
  });
}

std::optional<Landing> UnrolledCells::PlainCell(int input, int output, const std::set<int>& data) {
  return FindElement(program_, input, output, [&](Slot slot, InputElement element) {
    return std::ranges::any_of(ConeOf(program_, slot, Through::kCopies), [&](Slot copied) {
      const std::optional<MapOp> op = MapOpAt(program_, copied);
      // A ReLU, and not the larger of two values, as in a stabiliser.
      const bool is_relu = op == MapOp::kMax && program_.LiteralAt(OperandsOf(program_, copied)[1]);
      if (op != MapOp::kTanh && !is_relu) return false;
      const Slot sum = OperandsOf(program_, copied).front();
      return !Holds(program_, sum, element) && SeesData(sum, input, data) &&
             AnyProductReads(program_, ConeOf(program_, sum, Through::kLinear), element);
    });
  });
}

bool HoldsShiftedCopies(const Program& program, int input, int output) {
  const auto is_shifted = [&](Slot slot, InputElement element) {
    const std::optional<InputElement> copied = InputAt(program, slot);
    return copied && copied->input == input && copied->index != element.index;
  };
  return FindElement(program, input, output, is_shifted).has_value();
}

bool Accumulates(const Program& program, int input, int output) {
  const auto accumulates = [&](Slot slot, InputElement element) {
    const Slot own = program.inputs[input].slots[element.index];
    bool joins = false;
    for (const Slot term : ConeOf(program, slot, Through::kMaps)) {
      const std::vector<Slot> operands = OperandsOf(program, term);
      const std::optional<MapOp> op = MapOpAt(program, term);
      if (std::holds_alternative<Reduce>(ProducerOf(program, term).primitive) &&
          !IsProduct(program, term) && std::ranges::count(operands, own) > 0) {
        return false;
      }
      if (IsSum(op) || op == MapOp::kMin || op == MapOp::kMax || op == MapOp::kWhere ||
          std::holds_alternative<Scatter>(ProducerOf(program, term).primitive)) {
        joins = joins || Holds(program, term, element);
      }
    }
    return joins;
  };
  return FindElement(program, input, output, accumulates).has_value();
}

}  // namespace runnel
