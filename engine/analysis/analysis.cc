#include "engine/analysis/analysis.h"

#include <algorithm>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/axis_roles.h"
#include "engine/analysis/carrying.h"
#include "engine/analysis/description.h"
#include "engine/analysis/first_probe.h"
#include "engine/analysis/sites.h"
#include "engine/analysis/state_names.h"
#include "engine/analysis/state_pairs.h"
#include "engine/analysis/state_shapes.h"
#include "engine/error.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// Floats are let decide only as a last resort, as for the bounds of a Range: one that chose a
// branch would need a plan for each of its values.
ProbeSearch FindProbe(Specialiser& model) {
  ProbeSearch search = FindFirstProbe(model);
  if (search.probe) return search;
  Specialiser generous = model;
  bool differs = false;
  for (OpenInput& input : generous.inputs) {
    if (!input.used || !IsFloat(input.type) || input.declared.size() > 1 ||
        IsStateName(input.name)) {
      continue;
    }
    differs = input.may_decide = true;
  }
  if (!differs) return search;
  ProbeSearch second = FindFirstProbe(generous);
  if (!second.guessed_values) return search;
  model = std::move(generous);
  return second;
}

// Without a probe there is no finding state or history, which matters only if there could be any.
bool CanWaitForFirstChunk(const Graph& graph, const ModelOptions& options) {
  if (options.state_mode == StateMode::kNone) return true;
  bool may_look_back = false;
  ForEachNode(graph.body, [&](const Node& node) {
    for (const char* op : {"GRU", "LSTM", "RNN", "Scan", "Loop", "Sigmoid", "Tanh", "Conv", "Pool",
                           "CumSum", "CumProd", "Softmax", "Attention", "Concat", "Einsum"}) {
      may_look_back |= node.op.ends_with(op);
    }
  });
  return !may_look_back && options.state_mode != StateMode::kCarry && options.state_pairs.empty() &&
         !options.pairs_in_order &&
         std::ranges::none_of(graph.inputs, IsStateName, &Declaration::name);
}

// Those of the inputs with an initializer that prove to be state, when they are left open.
std::set<std::string> DefaultsThatAreState(const std::shared_ptr<const Graph>& graph,
                                           const ModelOptions& options) {
  std::set<std::string> names;
  for (const Declaration& input : graph->inputs) {
    if (input.default_value && options.state_mode != StateMode::kNone) names.insert(input.name);
  }
  if (names.empty()) return names;
  Specialiser model = ApplyOptions(graph, options, names);
  std::set<std::string> open;
  for (const StatePair& pair : options.state_pairs) open.insert(pair.input);
  if (const std::optional<Probe> probe = FindProbe(model).probe) {
    StatePairs found = FindStatePairs(probe->program, probe->program, options);
    for (const StatePair& pair : found.pairs) open.insert(pair.input);
    // The user must hear of these.
    open.merge(found.doubted_inputs);
  }
  std::erase_if(names, [&](const std::string& name) { return !open.contains(name); });
  return names;
}

// By default those that are not state. A bare cell has no others, and returns its state.
std::vector<std::string> ReturnedOutputs(const Specialiser& model, const ModelOptions& options,
                                         const StatePairs& state) {
  // An output that holds more than its state is still returned.
  std::map<std::string, int64_t> left;
  for (const auto& [name, part] : state.parts) {
    left.try_emplace(part.output, part.output_size).first->second -= std::ssize(part.elements);
  }
  for (const StatePair& pair : state.pairs) left[pair.output] = 0;
  std::vector<std::string> names;
  for (const std::string& name : options.outputs.empty() ? model.outputs : options.outputs) {
    const bool is_hidden = options.outputs.empty() && left.contains(name) && left[name] <= 0;
    if (!is_hidden && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? model.outputs : names;
}

// Narrows `model` and its probe to what a stream needs.
void SelectOutputs(Findings& found) {
  Specialiser& model = found.model;
  std::vector<std::string> wanted = found.returned;
  for (const StatePair& pair : found.state.pairs) wanted.push_back(found.state.WholeOutput(pair));
  const bool drops_some = std::ranges::any_of(
      model.outputs, [&](const auto& name) { return std::ranges::count(wanted, name) == 0; });
  model.Select(std::move(wanted));
  for (const StatePair& pair : found.state.pairs) {
    OpenInput& input = model.inputs[model.Find(pair.input).value()];
    input.used = true;
    input.may_decide = false;
  }
  std::erase_if(found.first.choice.decided, [&](const auto& entry) {
    return !model.inputs[model.Find(entry.first).value()].used;
  });
  model.parts = found.state.parts;
  if (drops_some || !model.parts.empty()) found.first.program = model.Lower(found.first.choice);
}

// A model with its own state takes any chunk that the user names, whether or not it cuts evenly.
void DropUnevenTimeline(Findings& found) {
  if (!found.carrying.timeline || !found.carrying.sites.empty()) return;
  const auto is_uneven = [&](const auto& entry) {
    const OpenInput& input = found.model.inputs[entry.first];
    const int64_t size = input.example.value_or(input.allowed)[entry.second.axis];
    return size != kAnySize && size % entry.second.per_grain != 0;
  };
  if (std::ranges::any_of(found.carrying.timeline->inputs, is_uneven)) {
    found.carrying.timeline.reset();
  }
}

AxisRoles FindRoles(const Findings& found, const ModelOptions& options) {
  Specialiser model = found.model;
  model.parts = found.state.parts;
  try {
    return FindAxisRoles(model, found.first, found.state.pairs);
  } catch (const LimitError&) {
    if (options.state_mode != StateMode::kNone) throw;
    return UnknownAxisRoles(found.first);
  }
}

// The `traced` axes are free, but the graph was made for the size that they have in `first`.
Findings Investigate(Specialiser model, Probe first, const ModelOptions& options,
                     const AxisGroup& traced = {}) {
  Findings found{.model = std::move(model), .first = std::move(first)};
  const bool finds_pairs = options.state_mode != StateMode::kNone;
  const Program& program = found.first.program;
  if (finds_pairs) {
    found.state = FindStatePairs(program, program, options);
    if (auto fitted = FitStateShapes(found.model, found.first, found.state.pairs, options)) {
      return Investigate(std::move(found.model), *std::move(fitted), options, traced);
    }
  }
  found.roles = FindRoles(found, options);
  if (found.roles.time.empty()) {
    if (auto longer = FindTracedLength(found.model, found.first, found.roles.stuck)) {
      AxisGroup axes = found.roles.stuck;
      std::erase_if(axes, [&](InputAxis at) { return longer->choice.size(at) == 1; });
      return Investigate(std::move(found.model), *std::move(longer), options, Union(traced, axes));
    }
    found.roles.stuck = Union(found.roles.stuck, traced);
  }
  // After one step, a layer's sequence of outputs cannot be told from its state.
  if (finds_pairs && found.roles.longer) {
    std::erase_if(found.roles.longer->program.outputs,
                  [&](const Port& output) { return found.state.parts.contains(output.name); });
    found.state = FindStatePairs(found.roles.longer->program, program, options);
  }
  for (size_t i = 0; i < found.state.pairs.size(); ++i) {
    const StatePair& pair = found.state.pairs[i];
    found.model.Note("Output '", found.state.WholeOutput(pair), "' feeds input '", pair.input,
                     "': ", found.state.reasons[i], ".");
  }
  if (!found.state.doubts.empty()) Refuse(found.state.doubts);
  found.returned = ReturnedOutputs(found.model, options, found.state);
  SelectOutputs(found);
  found.model.renewed = RenewedSums(program, found.state.pairs);
  found.carrying = DecideCarrying({found.model, found.first, found.state.pairs, found.returned},
                                  found.roles, options);
  DropUnevenTimeline(found);
  return found;
}

// A check that was too costly to finish has proved nothing.
Findings InvestigateWithinLimits(Specialiser model, Probe first, const ModelOptions& options) {
  try {
    return Investigate(std::move(model), std::move(first), options);
  } catch (const LimitError& error) {
    if (options.state_mode == StateMode::kNone) throw;
    throw LimitError(
        absl::StrCat("cannot tell what a stream must carry, since a trial went past a "
                     "limit: ",
                     error.what(), ". With ", Mention(setting::kStateNone),
                     ", which carries nothing, no trial is needed"));
  }
}

// With state a stream is one row, unless the caller's own chunks have several.
AxisGroup WideBatchAxes(const Findings& found) {
  if (found.state.pairs.empty() && found.carrying.sites.empty()) return {};
  AxisGroup axes = found.roles.batch;
  std::erase_if(axes, [&](InputAxis at) {
    const std::optional<Shape>& example = found.model.inputs[at.input].example;
    return !example || (*example)[at.axis] <= 1;
  });
  return axes;
}

// Fixes the unsettled axes that have an example. Returns whether the probe had those sizes.
bool SettleByExamples(Findings& found, ModelOptions& options) {
  bool as_probed = true;
  for (const InputAxis axis : Union(UnsettledAxes(found), WideBatchAxes(found))) {
    OpenInput& input = found.model.inputs[axis.input];
    if (!input.example || (*input.example)[axis.axis] == kAnySize) continue;
    input.allowed[axis.axis] = (*input.example)[axis.axis];
    options.shapes[input.name] = input.allowed;
    as_probed &= input.allowed[axis.axis] == found.first.choice.size(axis);
  }
  return as_probed;
}

}  // namespace

Analysis Analyse(std::shared_ptr<const Graph> graph, const ModelOptions& options,
                 std::vector<std::string>* notes) {
  Specialiser model = ApplyOptions(graph, options, DefaultsThatAreState(graph, options));
  model.notes = notes;
  ProbeSearch search = FindProbe(model);
  if (!search.probe) {
    if (!search.guessed_values) Refuse(search.failure);
    if (!CanWaitForFirstChunk(*graph, options)) {
      Refuse(search.failure, "; or pass ", Mention(setting::kStateNone),
             ", under which shapes can wait for a chunk");
    }
    model.Select(ReturnedOutputs(model, options, {}));
    return DescribeUnprobed(std::move(model), options);
  }
  for (const Port& input : search.probe->program.inputs) {
    model.Note("The first trial gives input '", input.name, "' the shape ", ShapeText(input.shape),
               ".");
  }
  Findings found = InvestigateWithinLimits(std::move(model), *std::move(search.probe), options);
  ModelOptions settled = options;
  if (SettleByExamples(found, settled)) return Describe(std::move(found), options);
  return Analyse(std::move(graph), settled, notes);
}

}  // namespace runnel
