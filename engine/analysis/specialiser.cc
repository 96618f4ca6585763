#include "engine/analysis/specialiser.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "engine/analysis/cell_sizes.h"
#include "engine/analysis/state_names.h"
#include "engine/analysis/typed_value.h"
#include "engine/error.h"
#include "engine/ops/lower.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// Enough for the pads of a tensor with eight axes.
constexpr int64_t kMaxDecidingElements = 16;

void ExpectDeclared(const std::vector<Declaration>& declared, const std::string& name,
                    const std::string& setting, const char* kind) {
  if (std::ranges::count(declared, name, &Declaration::name) > 0) return;
  const auto quote = [](std::string* text, const Declaration& tensor) {
    absl::StrAppend(text, "'", tensor.name, "'");
  };
  Refuse(setting, ": the model has no ", kind, " '", name, "'; its ", kind, "s are ",
         absl::StrJoin(declared, ", ", quote));
}

void CheckNames(const Graph& graph, const ModelOptions& options) {
  if (options.pairs_in_order && options.state_mode == StateMode::kNone) {
    Refuse(Mention(setting::kStateNone), " contradicts ", Mention(setting::kPairsInOrder),
           "; drop one");
  }
  for (const auto& [name, value] : options.pinned) {
    ExpectDeclared(graph.inputs, name, Mention(setting::kPinned), "input");
  }
  for (const auto& [name, shape] : options.shapes) {
    ExpectDeclared(graph.inputs, name, Mention(setting::kShape), "input");
  }
  for (const std::string& name : options.outputs) {
    ExpectDeclared(graph.outputs, name, Mention(setting::kOutput), "output");
  }
  for (const StatePair& pair : options.state_pairs) {
    ExpectDeclared(graph.outputs, pair.output, Mention(setting::kStatePair, "OUTPUT", "INPUT"),
                   "output");
    ExpectDeclared(graph.inputs, pair.input, Mention(setting::kStatePair, "OUTPUT", "INPUT"),
                   "input");
    if (options.pinned.contains(pair.input)) {
      Refuse("input '", pair.input, "' is named by both ", Mention(setting::kPinned), " and ",
             Mention(setting::kStatePair), "; drop one");
    }
    if (options.state_mode == StateMode::kNone) {
      Refuse(Mention(setting::kStateNone), " contradicts ",
             Mention(setting::kStatePair, pair.output, pair.input), "; drop one");
    }
  }
}

// What both shapes allow, if anything.
std::optional<Shape> Intersect(Shape a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == kAnySize) a[axis] = b[axis];
    if (a[axis] < kAnySize || (b[axis] != kAnySize && a[axis] != b[axis])) return std::nullopt;
  }
  return a;
}

std::optional<Shape> AllowedShape(const Declaration& input, const ModelOptions& options) {
  const auto given = options.shapes.find(input.name);
  if (given == options.shapes.end()) return input.shape;
  const Shape declared = input.shape.value_or(Shape(given->second.size(), kAnySize));
  std::optional<Shape> allowed = Intersect(declared, given->second);
  if (!allowed) {
    Refuse(Mention(setting::kShape), ": input '", input.name, "' cannot have shape ",
           ShapeText(given->second), "; the file declares ", ShapeText(declared));
  }
  return allowed;
}

// An example may have the leading axes of a file of chunks.
std::optional<Shape> ExampleShape(const OpenInput& input, const ModelOptions& options) {
  const auto given = options.example_shapes.find(input.name);
  if (given == options.example_shapes.end()) return std::nullopt;
  const Shape& whole = given->second;
  if (whole.size() < input.allowed.size()) return std::nullopt;
  return Intersect(input.allowed, Shape(whole.end() - std::ssize(input.allowed), whole.end()));
}

// State changes with every chunk, so it must never be compiled in.
bool LooksLikeState(const Graph& graph, const std::string& input, const ModelOptions& options) {
  if (options.state_mode == StateMode::kNone) return false;
  return std::ranges::count(options.state_pairs, input, &StatePair::input) > 0 ||
         std::ranges::any_of(graph.outputs, [&](const Declaration& output) {
           return MatchStateNames(input, output.name) != NameMatch::kNone;
         });
}

OpenInput Open(const Graph& graph, size_t index, const ModelOptions& options) {
  const Declaration& declaration = graph.inputs[index];
  OpenInput input{.name = declaration.name,
                  .type = declaration.type,
                  .default_value = declaration.default_value};
  input.allowed = AllowedShape(declaration, options).value_or(Shape());
  input.declared = declaration.shape.value_or(Shape(input.allowed.size(), kAnySize));
  if (input.allowed.size() == 3) {
    const Shape needed = SizesFromCells(graph, graph.body.inputs[index]);
    for (size_t axis = 0; axis < needed.size(); ++axis) {
      if (input.allowed[axis] == kAnySize) {
        input.allowed[axis] = input.declared[axis] = needed[axis];
      }
    }
  }
  input.example = ExampleShape(input, options);
  input.symbols = declaration.symbols;
  input.symbols.resize(input.declared.size());
  input.may_decide = !IsFloat(input.type) && input.declared.size() <= 1 &&
                     !LooksLikeState(graph, input.name, options);
  return input;
}

}  // namespace

Port OutputPart::Of(const Port& whole, std::string name) const {
  std::vector<Slot> slots;
  slots.reserve(elements.size());
  for (const int64_t element : elements) slots.push_back(whole.slots[element]);
  return {std::move(name), whole.type, {std::ssize(elements)}, Slots(std::move(slots))};
}

Program Specialiser::Lower(const Specialisation& choice) const {
  Bindings bindings{.outputs = outputs,
                    .carried = carried,
                    .purpose = purpose,
                    .most_trips = choice.most_trips,
                    .memory_bytes = memory_bytes};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].used) continue;
    const bool is_small = ElementCount(choice.shapes[i]) <= kMaxDecidingElements;
    bindings.inputs[inputs[i].name] = {.shape = choice.shapes[i],
                                       .may_decide = inputs[i].may_decide && is_small};
  }
  for (const auto& [name, value] : defaults) bindings.inputs[name].value = value;
  for (const auto& [name, value] : pinned) bindings.inputs[name].value = value;
  for (const auto& [name, value] : choice.decided) bindings.inputs[name].value = value;
  Program program = runnel::Lower(*graph, bindings);
  for (const auto& [name, part] : parts) {
    const Port* whole = FindPort(program.outputs, part.output);
    if (whole == nullptr || whole->slots.size() != part.output_size) continue;
    Port port = part.Of(*whole, name);
    program.outputs.push_back(std::move(port));
  }
  return program;
}

std::optional<Probe> Specialiser::Try(Specialisation choice) const {
  try {
    Program program = Lower(choice);
    return Probe{std::move(choice), std::move(program)};
  } catch (const LimitError&) {
    throw;
  } catch (const ModelError&) {
    return std::nullopt;
  } catch (const ValuesNeeded&) {
    return std::nullopt;
  }
}

void Specialiser::Select(std::vector<std::string> wanted) {
  outputs = std::move(wanted);
  const std::set<std::string> used = InputsUsedBy(*graph, outputs);
  for (OpenInput& input : inputs) input.used = used.contains(input.name);
}

std::optional<int> Specialiser::Find(const std::string& name) const {
  const auto found = std::ranges::find(inputs, name, &OpenInput::name);
  if (found == inputs.end()) return std::nullopt;
  return found - inputs.begin();
}

Specialiser ApplyOptions(std::shared_ptr<const Graph> graph, const ModelOptions& options,
                         const std::set<std::string>& as_state) {
  CheckNames(*graph, options);
  std::vector<std::string> outputs;
  for (const Declaration& output : graph->outputs) outputs.push_back(output.name);
  const std::set<std::string> used = InputsUsedBy(*graph, outputs);

  Specialiser model{
      .purpose = options.state_mode == StateMode::kNone ? Purpose::kAsFile : Purpose::kTrial,
      .memory_bytes = options.limits.memory_bytes};
  for (size_t index = 0; index < graph->inputs.size(); ++index) {
    const Declaration& input = graph->inputs[index];
    if (const auto text = options.pinned.find(input.name); text != options.pinned.end()) {
      model.pinned[input.name] =
          ParseValue(absl::StrCat(Mention(setting::kPinned), ": input '", input.name, "'"),
                     input.type, AllowedShape(input, options), text->second,
                     {.max_elements = options.limits.chunk_elements});
      continue;
    }
    if (input.default_value && !as_state.contains(input.name)) {
      model.defaults[input.name] = *input.default_value;
      continue;
    }
    if (used.contains(input.name) && !AllowedShape(input, options)) {
      Refuse("the file does not say how many axes input '", input.name, "' has; pass ",
             Mention(setting::kShape, input.name, "SIZE,SIZE,..."), " with ",
             Mention(setting::kFreeSize), " for a free axis");
    }
    model.inputs.push_back(Open(*graph, index, options));
  }
  model.graph = std::move(graph);
  model.Select(std::move(outputs));
  return model;
}

std::string PartName(const std::string& input) { return "runnel.next/" + input; }

const Port* FindPort(const std::vector<Port>& ports, const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace runnel
