#include "engine/analysis/state_shapes.h"

#include <algorithm>

#include "engine/analysis/state_names.h"
#include "engine/analysis/state_pairs.h"

namespace runnel {
namespace {

// A cache that grows and then slides shows its bound when it is given more than that.
constexpr int64_t kLongCache = 1024;
constexpr int64_t kMostCacheElements = int64_t{1} << 23;

// Whether the shapes differ, and only in axes that the file leaves free.
bool CouldTake(const OpenInput& input, const Shape& now, const Shape& wanted) {
  if (now.size() != wanted.size() || now == wanted) return false;
  for (size_t axis = 0; axis < now.size(); ++axis) {
    const bool is_free = input.allowed[axis] == kAnySize ||
                         (input.declared[axis] == kAnySize && input.allowed[axis] == 1);
    if (now[axis] != wanted[axis] && (!is_free || wanted[axis] == 0)) return false;
  }
  return true;
}

const Shape& ShapeOf(const Probe& probe, const std::string& output) {
  return FindPort(probe.program.outputs, output)->shape;
}

// Inputs by their index, each with the output that is to size it.
using Sizing = std::map<int, std::string>;

// A probe in which each output has the shape that its input was given.
std::optional<Probe> Settle(const Specialiser& model, const Probe& from, const Sizing& sizing) {
  const auto fed_back = [&](const Probe& probe) {
    Specialisation choice = probe.choice;
    for (const auto& [input, output] : sizing) choice.shapes[input] = ShapeOf(probe, output);
    return choice;
  };
  const auto is_settled = [&](const Probe& probe) {
    return fed_back(probe).shapes == probe.choice.shapes;
  };
  std::optional<Probe> probe = model.Try(fed_back(from));
  if (!probe || is_settled(*probe)) return probe;

  Specialisation longer = probe->choice;
  for (const auto& [input, output] : sizing) {
    Shape& shape = longer.shapes[input];
    if (shape == ShapeOf(*probe, output)) continue;
    if (!CouldTake(model.inputs[input], shape, ShapeOf(*probe, output))) return std::nullopt;
    *std::ranges::mismatch(shape, ShapeOf(*probe, output)).in1 = kLongCache;
    if (ElementCount(shape) > kMostCacheElements) return std::nullopt;
  }
  probe = model.Try(longer);
  if (!probe || std::ranges::any_of(sizing, [&](const auto& pair) {
        return ElementCount(ShapeOf(*probe, pair.second)) > ElementCount(longer.shapes[pair.first]);
      })) {
    return std::nullopt;
  }
  probe = model.Try(fed_back(*probe));
  return probe && is_settled(*probe) ? probe : std::nullopt;
}

}  // namespace

std::optional<Probe> FitStateShapes(Specialiser& model, const Probe& first,
                                    const std::vector<StatePair>& pairs,
                                    const ModelOptions& options) {
  if (first.program.inputs.size() < pairs.size() + 2) return std::nullopt;
  const auto take = [&](const Sizing& sizing, const Probe& probe) {
    for (const auto& [input, output] : sizing) {
      model.Note("Input '", model.inputs[input].name, "' takes the shape of output '", output,
                 "', ", ShapeText(probe.choice.shapes[input]), ".");
      model.inputs[input].sized_by = output;
    }
  };
  Sizing meant;
  std::vector<std::pair<int, std::string>> guesses;
  for (int index = 0; index < std::ssize(model.inputs); ++index) {
    const OpenInput& input = model.inputs[index];
    if (FindPort(first.program.inputs, input.name) == nullptr || !input.sized_by.empty() ||
        std::ranges::count(pairs, input.name, &StatePair::input) > 0) {
      continue;
    }
    // Where the user or the names say which output it is, no other is tried.
    const auto is_meant = [&](const std::string& output) {
      return std::ranges::count(options.state_pairs, StatePair{output, input.name}) > 0 ||
             MatchStateNames(input.name, output) != NameMatch::kNone;
    };
    const bool has_partner = std::ranges::any_of(model.outputs, is_meant);
    for (const std::string& output : model.outputs) {
      if (std::ranges::count(pairs, output, &StatePair::output) > 0 ||
          !CouldTake(input, first.choice.shapes[index], ShapeOf(first, output))) {
        continue;
      }
      if (is_meant(output)) meant.emplace(index, output);
      if (is_meant(output) || !has_partner) guesses.emplace_back(index, output);
    }
  }
  // Keys and values can only grow together.
  if (std::optional<Probe> probe = meant.size() > 1 ? Settle(model, first, meant) : std::nullopt) {
    take(meant, *probe);
    return probe;
  }
  for (const auto& [input, output] : guesses) {
    std::optional<Probe> probe = Settle(model, first, {{input, output}});
    if (!probe || (!meant.contains(input) &&
                   std::ranges::count(FindStatePairs(probe->program, probe->program, options).pairs,
                                      StatePair{output, model.inputs[input].name}) == 0)) {
      continue;
    }
    take({{input, output}}, *probe);
    return probe;
  }
  return std::nullopt;
}

std::optional<Probe> TryWithFittedState(const Specialiser& model, Specialisation choice) {
  std::vector<int> sized;
  for (int index = 0; index < std::ssize(model.inputs); ++index) {
    const OpenInput& input = model.inputs[index];
    if (input.sized_by.empty()) continue;
    sized.push_back(index);
    for (size_t axis = 0; axis < input.declared.size(); ++axis) {
      if (input.declared[axis] == kAnySize) choice.shapes[index][axis] = 1;
    }
  }
  const std::optional<Probe> start = sized.empty() ? std::nullopt : model.Try(choice);
  if (!start) return std::nullopt;
  for (const int index : sized) {
    const Shape& shape = ShapeOf(*start, model.inputs[index].sized_by);
    if (shape.size() != choice.shapes[index].size()) return std::nullopt;
    choice.shapes[index] = shape;
  }
  return model.Try(std::move(choice));
}

}  // namespace runnel
