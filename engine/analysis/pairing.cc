#include "engine/analysis/pairing.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <tuple>

#include "engine/analysis/dataflow.h"
#include "engine/analysis/specialiser.h"
#include "engine/ops/lower.h"

namespace runnel {

Pairing::Pairing(const Program& longer, const Program& with_fewer_steps)
    : program(longer),
      shorter(with_fewer_steps),
      first_part(static_cast<int>(longer.outputs.size())),
      new_state(SlotCount(longer)) {
  for (int i = 0; i < std::ssize(program.inputs); ++i) {
    if (input(i).name != kRandomState) inputs.insert(i);
  }
  for (int i = 0; i < std::ssize(program.outputs); ++i) {
    if (output(i).name != kRandomState) outputs.insert(i);
  }
  data_outputs = outputs.size();
}

bool Pairing::HasTime(int in, int out) const {
  const Port* from = FindPort(shorter.outputs, output(out).name);
  const Port* to = FindPort(shorter.inputs, input(in).name);
  return (from != nullptr && from->slots.size() != output(out).slots.size()) ||
         (to != nullptr && to->slots.size() != input(in).slots.size());
}

// Axes of size 1 move no element, and exporters add and drop them freely.
bool Pairing::CanFeed(int in, int out) const {
  if (IsFloat(output(out).type) != IsFloat(input(in).type)) return false;
  if (out >= first_part) return output(out).slots.size() == input(in).slots.size();
  Shape from = output(out).shape;
  Shape to = input(in).shape;
  std::erase(from, 1);
  std::erase(to, 1);
  return from == to;
}

bool Pairing::HaveOtherNamesakes(int in, int out) const {
  const auto match = [&](int i, int o) { return Names(i, o) != NameMatch::kNone && Fits(i, o); };
  return !match(in, out) &&
         std::ranges::any_of(outputs, [&](int other) { return match(in, other); }) &&
         std::ranges::any_of(inputs, [&](int other) { return match(other, out); });
}

void Pairing::Take(const Candidate& pair) {
  taken.emplace(pair.input, pair);
  inputs.erase(pair.input);
  data_outputs -= data_outputs > 0 ? 1 : 0;
  // A second output with the same values stays visible, but is no one else's state.
  const Slots& slots = output(pair.output).slots;
  std::erase_if(outputs, [&](int other) {
    return other == pair.output ||
           (output(other).slots == slots && !IsStateName(output(other).name));
  });
  for (int64_t i = 0; i < slots.size(); ++i) new_state[slots[i]] = true;
}

// Where candidates compete for a tensor, names may settle it. Of two outputs with the same values,
// the later is taken: exporters put state last.
void Pairing::TakeBest(std::vector<Candidate> candidates) {
  const auto score = [&](const Candidate& pair) {
    return std::tuple(pair.elements, Names(pair.input, pair.output),
                      int{IsStateName(input(pair.input).name)} +
                          int{IsStateName(output(pair.output).name)} -
                          int{IsDataName(input(pair.input).name)});
  };
  std::ranges::stable_sort(candidates, std::greater(), [&](const Candidate& pair) {
    return std::pair(score(pair), pair.output);
  });
  for (const Candidate& pair : candidates) {
    if (!IsOpen(pair)) continue;
    const bool has_rival = std::ranges::any_of(candidates, [&](const Candidate& other) {
      const bool same_input = other.input == pair.input;
      if (!same_input && other.output != pair.output) return false;
      const bool same_values = output(other.output).slots == output(pair.output).slots;
      return (!same_input || !same_values) && IsOpen(other) && score(other) >= score(pair);
    });
    if (has_rival) {
      Doubt({pair.input, pair.output, pair.reason + ", but that fits another pair as well"});
    } else {
      Take(pair);
    }
  }
}

std::string PortText(const Port& port) {
  return absl::StrCat("'", port.name, "' (", std::string(TypeName(port.type)), " ",
                      ShapeText(port.shape), ")");
}

}  // namespace runnel
