#include "engine/analysis/description.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/first_probe.h"
#include "engine/analysis/initial_state.h"
#include "engine/analysis/sites.h"
#include "engine/ops/lower.h"
#include "engine/wording.h"

namespace runnel {
namespace {

bool HasState(const Findings& found) {
  return !found.state.pairs.empty() || !found.carrying.sites.empty();
}

bool IsStateInput(const Findings& found, int input) {
  return std::ranges::count(found.state.pairs, found.model.inputs[input].name, &StatePair::input) >
         0;
}

std::optional<int> TimeAxisOf(const Findings& found, int input) {
  const std::optional<Timeline>& timeline = found.carrying.timeline;
  if (!timeline || !timeline->inputs.contains(input)) return std::nullopt;
  return timeline->inputs.at(input).axis;
}

// The free axes whose effect on the outputs is not fully known.
AxisGroup OtherAxes(const Findings& found) {
  AxisGroup axes = FreeAxes(found.model, &OpenInput::allowed);
  std::erase_if(axes, [&](InputAxis at) {
    return IsStateInput(found, at.input) || TimeAxisOf(found, at.input) == at.axis ||
           Contains(found.roles.batch, at) || (HasState(found) && Contains(found.roles.stuck, at));
  });
  return axes;
}

// `in_file` has the words that the file's own graph starts from, if they are not zeros.
void AddState(Analysis& analysis, const ModelOptions& options, StateSpec spec,
              const SharedFloats& in_file = nullptr, bool is_zeroed = false) {
  spec.offset = analysis.info.state_size;
  analysis.info.state_size += WordCount(spec.type, spec.shape);
  analysis.initial_state.resize(analysis.info.state_size);
  analysis.file_state.resize(analysis.info.state_size);
  if (in_file) std::ranges::copy(*in_file, analysis.file_state.begin() + spec.offset);
  const std::optional<Value> given = GivenStart(spec, options);
  if (const SharedFloats start = given       ? given->AsWords(spec.type)
                                 : is_zeroed ? nullptr
                                             : in_file) {
    std::ranges::copy(*start, analysis.initial_state.begin() + spec.offset);
    spec.starts_infinite =
        std::ranges::any_of(DoublesIn(*start, spec.type), [](double x) { return std::isinf(x); });
  }
  analysis.info.state.push_back(std::move(spec));
}

// Release 0.1.0 took the input for a constant, and carried the sites that start from it.
void NoteFormerSites(const Program& program, const Port& input, int64_t offset, ModelInfo& info) {
  for (const Site& site : program.sites) {
    if (site.initial.IsConstant() || site.initial.size() == 0) continue;
    const Slots& start = site.initial.slots();
    if (start.low() < input.slots.low() || start.high() > input.slots.high()) continue;
    std::vector<int64_t>& places = info.former_state[site.name];
    for (int64_t i = 0; i < start.size(); ++i)
      places.push_back(offset +
                       int64_t{start[i] - input.slots.low()} * WordsPerElement(input.type));
  }
}

const char* Contents(Site::Kind kind) {
  switch (kind) {
    case Site::Kind::kCell:
      return "the state of recurrent layer";
    case Site::Kind::kLoop:
      return "a variable of loop";
    case Site::Kind::kHistory:
      return "the earlier steps that take the place of padding in node";
    case Site::Kind::kSum:
      break;
  }
  return "the running sum of node";
}

void DescribeState(const Findings& found, const ModelOptions& options, Analysis& analysis) {
  const Program& program = found.first.program;
  const bool zeroes = options.hidden_start == HiddenStart::kZero;
  for (size_t i = 0; i < found.state.pairs.size(); ++i) {
    const StatePair& pair = found.state.pairs[i];
    const Port& input = *FindPort(program.inputs, pair.input);
    const OpenInput& open = found.model.inputs[found.model.Find(pair.input).value()];
    if (open.default_value)
      NoteFormerSites(program, input, analysis.info.state_size, analysis.info);
    if (open.default_value || !open.sized_by.empty() || found.state.parts.contains(pair.output) ||
        found.state.by_likeness.contains(pair.input)) {
      analysis.newer_pairs.insert(pair.input);
    }
    AddState(analysis, options,
             {.name = pair.input,
              .output = found.state.WholeOutput(pair),
              .type = input.type,
              .shape = input.shape,
              .reason = found.state.reasons[i]},
             open.default_value ? open.default_value->AsWords(input.type) : nullptr, zeroes);
  }
  for (const Site& site : program.sites) {
    if (!found.carrying.sites.contains(site.name)) continue;
    const Value& initial = site.initial;
    const DataType type = IsFloat(initial.type()) ? HeldAs(initial.type()) : initial.type();
    AddState(
        analysis, options,
        {.name = site.name,
         .type = type,
         .shape = initial.shape(),
         .reason = absl::StrCat(Contents(site.kind), " '", site.node, "'")},
        initial.IsConstant() ? initial.AsWords(type) : program.LiteralWords(initial.slots(), type),
        zeroes && StartsFromFile(found.model, program, site));
  }
  CheckInitialNames(analysis.info, options);
  if (const Port* random = FindPort(program.inputs, std::string(kRandomState))) {
    AddState(
        analysis, options,
        {.name = random->name, .shape = random->shape, .reason = "the model draws random numbers"});
  }
}

// Release 0.1.0 carried a plain stack of layers along free time, and refused one of a single step.
bool OnceCarriedNoSite(const Findings& found) {
  const Carrying& carrying = found.carrying;
  const auto is_layer = [&](const Site& site) {
    return carrying.sites.contains(site.name) && IsRecurrent(site);
  };
  const auto has_stride = [](const auto& input) { return input.second.per_grain > 1; };
  return !found.state.pairs.empty() || carrying.form != History::Form::kAnySteps ||
         !carrying.timeline || std::ranges::none_of(found.first.program.sites, is_layer) ||
         std::ranges::any_of(carrying.timeline->inputs, has_stride);
}

void DescribeInputs(const Findings& found, Analysis& analysis) {
  const AxisGroup others = OtherAxes(found);
  for (int index = 0; index < std::ssize(found.model.inputs); ++index) {
    if (IsStateInput(found, index)) continue;
    const OpenInput& input = found.model.inputs[index];
    TensorSpec spec{input.name, input.type, input.allowed, TimeAxisOf(found, index)};
    spec.unused = !input.used;
    for (int axis = 0; axis < std::ssize(spec.shape) && input.used; ++axis) {
      const InputAxis at{index, axis};
      if (Contains(found.roles.batch, at)) spec.batch_axis = axis;
      if (HasState(found) && spec.time_axis != axis && !Contains(others, at)) {
        spec.shape[axis] = found.first.choice.size(at);
      }
    }
    analysis.info.inputs.push_back(std::move(spec));
    analysis.chunk_inputs.push_back(index);
  }
}

const Declaration& DeclaredOutput(const Specialiser& model, const std::string& name) {
  return *std::ranges::find(model.graph->outputs, name, &Declaration::name);
}

Shape OutputShape(const Findings& found, const TensorSpec& output, bool inputs_are_fixed) {
  const Shape& probed = FindPort(found.first.program.outputs, output.name)->shape;
  const bool is_decided = !found.first.choice.decided.empty();
  if (inputs_are_fixed && !is_decided) return probed;
  const std::optional<Timeline>& timeline = found.carrying.timeline;
  Shape shape = (timeline ? timeline->output_shapes : found.roles.output_shapes).at(output.name);
  const Shape declared = DeclaredOutput(found.model, output.name).shape.value_or(Shape());
  const bool well_probed = !is_decided && OtherAxes(found).empty();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    // A size that a few probes did not change is trusted only if the file agrees.
    const bool is_declared = declared.size() == shape.size() && declared[axis] == shape[axis];
    if (output.batch_axis == axis ? !HasState(found) : !well_probed && !is_declared) {
      shape[axis] = kAnySize;
    }
  }
  return shape;
}

void DescribeOutputs(const Findings& found, ModelInfo& info) {
  const bool inputs_are_fixed = std::ranges::all_of(info.inputs, [](const TensorSpec& input) {
    return input.unused || std::ranges::count(input.shape, kAnySize) == 0;
  });
  const std::optional<Timeline>& timeline = found.carrying.timeline;
  for (const std::string& name : found.returned) {
    TensorSpec spec{name, FindPort(found.first.program.outputs, name)->type};
    if (timeline && timeline->outputs.contains(name)) {
      spec.time_axis = timeline->outputs.at(name).axis;
    }
    if (found.roles.output_batch_axes.contains(name)) {
      spec.batch_axis = found.roles.output_batch_axes.at(name);
    }
    spec.shape = OutputShape(found, spec, inputs_are_fixed);
    const std::optional<int> length_axis = FindPort(found.first.program.outputs, name)->length_axis;
    if (length_axis && *length_axis < std::ssize(spec.shape)) spec.shape[*length_axis] = kAnySize;
    // A Squeeze may drop an axis of size 1 and so move the others.
    if (spec.time_axis && timeline &&
        spec.shape.size() != timeline->output_shapes.at(name).size()) {
      spec.time_axis.reset();
    }
    if (spec.batch_axis >= std::ssize(spec.shape) || spec.batch_axis == spec.time_axis) {
      spec.batch_axis.reset();
    }
    info.outputs.push_back(std::move(spec));
  }
}

std::string Summary(const Findings& found) {
  const Carrying& carrying = found.carrying;
  if (!HasState(found)) return absl::StrCat("Each chunk stands alone: ", carrying.obstacle, ".");
  std::vector<std::string> parts;
  if (!found.state.pairs.empty()) {
    const auto pair_text = [&](std::string* text, const StatePair& pair) {
      absl::StrAppend(text, found.state.WholeOutput(pair), "=", pair.input);
    };
    parts.push_back(absl::StrCat("the model's own state (",
                                 absl::StrJoin(found.state.pairs, ", ", pair_text), ")"));
  }
  if (!carrying.sites.empty()) parts.emplace_back("hidden state that the file does not expose");
  std::string summary = absl::StrCat("A stream carries ", absl::StrJoin(parts, " and "), ".");
  if (!carrying.timeline) return summary;
  absl::StrAppend(&summary, " Its chunks give what one long run would");
  for (const auto& [input, time] : carrying.timeline->inputs) {
    if (time.per_grain == 1) continue;
    absl::StrAppend(&summary, ", and each must hold a multiple of ", time.per_grain, " steps of '",
                    found.model.inputs[input].name, "'");
  }
  return summary + ".";
}

std::string UnsettledText(const Findings& found) {
  const AxisGroup axes = UnsettledAxes(found);
  if (axes.empty()) return "";
  const InputAxis first = axes.front();
  const OpenInput& input = found.model.inputs[first.input];
  std::vector<std::string> sizes;
  for (int axis = 0; axis < std::ssize(input.allowed); ++axis) {
    const InputAxis at{first.input, axis};
    sizes.push_back(Contains(axes, at) ? "SIZE"
                    : TimeAxisOf(found, first.input) == axis
                        ? "any"
                        : absl::StrCat(found.first.choice.size(at)));
  }
  const std::string& obstacle = found.carrying.obstacle;
  return absl::StrCat("axis ", first.axis, " of input '", input.name,
                      "' is free, but results depend on how a stream is cut along it",
                      obstacle.empty() ? "" : absl::StrCat(" (", obstacle, ")"),
                      ". Say what a chunk is with ",
                      Mention(setting::kShape, input.name, absl::StrJoin(sizes, ",")), " or ",
                      Mention(setting::kFrame, input.name, "WINDOW", "HOP"));
}

Specialiser EndTrials(Specialiser model) {
  model.notes = nullptr;
  if (model.purpose == Purpose::kTrial) model.purpose = Purpose::kStream;
  return model;
}

void FitToTimeline(Analysis& analysis) {
  for (const auto& [index, time] : analysis.timeline->inputs) {
    OpenInput& input = analysis.model.inputs[index];
    // A block holds only part of the input, so its value could not be compiled in.
    input.may_decide = false;
    int64_t& steps = analysis.example.shapes[index][time.axis];
    if (input.allowed[time.axis] == kAnySize && steps % time.per_grain != 0) {
      steps += time.per_grain - steps % time.per_grain;
    }
  }
}

}  // namespace

AxisGroup UnsettledAxes(const Findings& found) {
  AxisGroup axes = HasState(found) ? OtherAxes(found) : AxisGroup();
  std::erase_if(axes, [&](InputAxis at) { return Contains(found.carrying.open_axes, at); });
  return axes;
}

Analysis Describe(Findings found, const ModelOptions& options) {
  Analysis analysis{.once_carried_no_site = OnceCarriedNoSite(found)};
  DescribeState(found, options, analysis);
  DescribeInputs(found, analysis);
  DescribeOutputs(found, analysis.info);
  analysis.info.state_summary = Summary(found);
  analysis.info.unsettled_shape = UnsettledText(found);
  analysis.model = EndTrials(std::move(found.model));
  analysis.model.carried = std::move(found.carrying.sites);
  analysis.example = std::move(found.first.choice);
  analysis.timeline = std::move(found.carrying.timeline);
  if (analysis.timeline) FitToTimeline(analysis);
  return analysis;
}

Analysis DescribeUnprobed(Specialiser model, const ModelOptions& options) {
  CheckInitialNames({}, options);
  Analysis analysis{.example = SmallestChoice(model), .is_probed = false};
  for (const OpenInput& input : model.inputs) {
    analysis.chunk_inputs.push_back(static_cast<int>(analysis.info.inputs.size()));
    analysis.info.inputs.push_back(
        {.name = input.name, .type = input.type, .shape = input.allowed, .unused = !input.used});
  }
  for (const std::string& name : model.outputs) {
    const Declaration& output = DeclaredOutput(model, name);
    analysis.info.outputs.push_back({name, output.type, output.shape.value_or(Shape())});
  }
  analysis.info.state_summary = "Each chunk stands alone: the model has no state.";
  analysis.model = EndTrials(std::move(model));
  return analysis;
}

}  // namespace runnel
