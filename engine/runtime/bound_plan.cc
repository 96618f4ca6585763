#include "engine/runtime/bound_plan.h"

#include <algorithm>

#include "engine/error.h"
#include "engine/ops/lower.h"
#include "engine/structure/winograd.h"
#include "engine/supervisor.h"
#include "engine/wording.h"

namespace runnel {
namespace {

std::optional<int> ChunkInput(const ModelInfo& info, const std::string& name) {
  const auto found = std::ranges::find(info.inputs, name, &TensorSpec::name);
  if (found == info.inputs.end()) return std::nullopt;
  return found - info.inputs.begin();
}

Program LowerWithValues(const Analysis& analysis, Specialisation choice,
                        std::span<const TensorView> inputs, BoundPlan& bound) {
  while (true) {
    try {
      return analysis.model.Lower(choice);
    } catch (const ValuesNeeded& needed) {
      for (const std::string& name : needed.inputs) {
        const int index = ChunkInput(analysis.info, name).value();
        choice.decided[name] = Value::FromTensor(inputs[index]);
        bound.values[index].assign(inputs[index].bytes.begin(), inputs[index].bytes.end());
      }
    }
  }
}

// Puts the returned outputs first, and then those of the state.
std::vector<StateBinding> BindState(const ModelInfo& info, Program& program, BoundPlan& bound) {
  std::vector<Port> outputs;
  outputs.reserve(program.outputs.size());
  for (const TensorSpec& output : info.outputs) {
    outputs.push_back(*FindPort(program.outputs, output.name));
    Port& port = outputs.back();
    bound.output_shapes.push_back(port.shape);
    if (!port.length_axis) continue;
    bound.length_axes[static_cast<int>(outputs.size()) - 1] = *port.length_axis;
    std::vector<Slot> slots(port.slots.size() + 1, port.length[0]);
    for (int64_t i = 0; i < port.slots.size(); ++i) slots[i] = port.slots[i];
    port.slots = Slots(std::move(slots));
  }
  std::vector<StateBinding> bindings;
  for (int index = 0; index < std::ssize(info.state); ++index) {
    const StateSpec& spec = info.state[index];
    const Port* input = FindPort(program.inputs, spec.name);
    const Port* output = FindPort(program.outputs, PartName(spec.name));
    if (output == nullptr) {
      output = FindPort(program.outputs, spec.output.empty() ? spec.name : spec.output);
    }
    if (input == nullptr && spec.name == kRandomState) continue;
    if (input == nullptr || output == nullptr) Refuse("it would leave out state '", spec.name, "'");
    if (output->length_axis)
      Refuse("a stream's data would decide the size of state '", spec.name, "'");
    for (const Port* port : {input, output}) {
      if (port->slots.size() == ElementCount(spec.shape)) continue;
      Refuse("state '", spec.name, "' would have shape ", ShapeText(port->shape), "; expected ",
             ShapeText(spec.shape));
    }
    bindings.push_back({static_cast<int>(input - program.inputs.data()),
                        static_cast<int>(outputs.size()), spec.offset});
    outputs.push_back(*output);
    bound.state.push_back(index);
  }
  program.outputs = std::move(outputs);
  return bindings;
}

// Only where no window can cross a cut of time: chunks are run whole, and either stand alone or all
// have one shape.
void ChooseWinogradIfUncut(const Analysis& analysis, Program& program) {
  const bool is_fixed = std::ranges::all_of(analysis.info.inputs, [](const TensorSpec& input) {
    return input.unused || std::ranges::count(input.shape, kAnySize) == 0;
  });
  if (!analysis.timeline && (is_fixed || analysis.info.state.empty())) {
    ChooseWinograd(program, is_fixed);
  }
}

}  // namespace

std::shared_ptr<const BoundPlan> BuildBoundPlan(const Analysis& analysis, Specialisation choice,
                                                std::span<const TensorView> inputs,
                                                const ModelOptions& options, WeightStore& weights) {
  auto bound = std::make_shared<BoundPlan>();
  choice.most_trips = options.limits.trips;
  Program program = LowerWithValues(analysis, std::move(choice), inputs, *bound);
  const std::vector<StateBinding> state = BindState(analysis.info, program, *bound);
  for (int port = 0; port < std::ssize(program.inputs); ++port) {
    if (std::ranges::count(state, port, &StateBinding::input) > 0) continue;
    const std::string& name = program.inputs[port].name;
    const std::optional<int> index = ChunkInput(analysis.info, name);
    if (!index) {
      Refuse("it needs state '", name, "', which others do not; pin what decides that with ",
             Mention(setting::kPinned));
    }
    bound->inputs.push_back(*index);
  }
  if (options.precision == Precision::kFloat32) ChooseWinogradIfUncut(analysis, program);
  bound->plan = Compile(std::move(program), state, options, weights);
  bound->receipt = TakePlanReceipt();
  return bound;
}

}  // namespace runnel
