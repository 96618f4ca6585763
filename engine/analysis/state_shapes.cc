#include "engine/analysis/state_shapes.h"

#include <algorithm>

#include "engine/analysis/state_names.h"
#include "engine/analysis/state_pairs.h"

namespace runnel {
namespace {

// A cache that grows and then slides shows its bound when it is given more than that.
constexpr int64_t kLongCache = 4096;
constexpr int64_t kMostCacheElements = int64_t{1} << 22;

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

// A probe in which the output has the shape that the input was given.
std::optional<Probe> Settle(const Specialiser& model, const Probe& from, int input,
                            const std::string& output) {
  const auto with = [&](const Shape& shape) {
    Specialisation choice = from.choice;
    choice.shapes[input] = shape;
    return model.Try(std::move(choice));
  };
  Shape shape = ShapeOf(from, output);
  std::optional<Probe> probe = with(shape);
  if (!probe || ShapeOf(*probe, output) == shape) return probe;
  if (!CouldTake(model.inputs[input], shape, ShapeOf(*probe, output))) return std::nullopt;

  const auto growing = std::ranges::mismatch(shape, ShapeOf(*probe, output)).in1;
  *growing = std::min(kLongCache, kMostCacheElements / (ElementCount(shape) / *growing));
  probe = with(shape);
  if (!probe || ElementCount(ShapeOf(*probe, output)) > ElementCount(shape)) return std::nullopt;
  shape = ShapeOf(*probe, output);
  probe = with(shape);
  return probe && ShapeOf(*probe, output) == shape ? probe : std::nullopt;
}

}  // namespace

std::optional<Probe> FitStateShapes(Specialiser& model, const Probe& first,
                                    const std::vector<StatePair>& pairs,
                                    const ModelOptions& options) {
  if (first.program.inputs.size() < pairs.size() + 2) return std::nullopt;
  std::optional<Probe> fitted;
  std::set<std::string> taken;
  for (const StatePair& pair : pairs) taken.insert(pair.output);
  for (int index = 0; index < std::ssize(model.inputs); ++index) {
    OpenInput& input = model.inputs[index];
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
      const Probe& from = fitted ? *fitted : first;
      if (taken.contains(output) || (has_partner && !is_meant(output)) ||
          !CouldTake(input, from.choice.shapes[index], ShapeOf(from, output))) {
        continue;
      }
      std::optional<Probe> probe = Settle(model, from, index, output);
      if (!probe) continue;
      if (!has_partner &&
          std::ranges::count(FindStatePairs(probe->program, probe->program, options).pairs,
                             StatePair{output, input.name}) == 0) {
        continue;
      }
      model.Note("Input '", input.name, "' takes the shape of output '", output, "', ",
                 ShapeText(probe->choice.shapes[index]), ".");
      input.sized_by = output;
      taken.insert(output);
      fitted = std::move(probe);
      break;
    }
  }
  return fitted;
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
