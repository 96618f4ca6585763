#include "pipeline/framing.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/wording.h"
#include "pipeline/byte_count.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/model_stage.h"
#include "pipeline/stages/window.h"

namespace runnel {
namespace {

// The axis that is a window long; or else the time axis; or else the last free one.
std::optional<size_t> FindSampleAxis(const TensorSpec& spec, int64_t window) {
  if (const auto fixed = std::ranges::find(spec.shape, window); fixed != spec.shape.end()) {
    return fixed - spec.shape.begin();
  }
  if (spec.time_axis && spec.shape[*spec.time_axis] == kAnySize) return *spec.time_axis;
  for (int axis = static_cast<int>(spec.shape.size()) - 1; axis >= 0; --axis) {
    if (spec.shape[axis] == kAnySize && axis != spec.batch_axis) return axis;
  }
  return std::nullopt;
}

absl::StatusOr<FramedInput> ResolveFrame(const ModelInfo& info, const std::string& name,
                                         Frame frame, int64_t max_elements) {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat(Mention(setting::kFrame, name, frame.window, frame.hop), ": ", why...));
  };
  const std::optional<size_t> input = FindTensor(info.inputs, name);
  if (!input) return refuse("no such input; the inputs are ", TensorNames(info.inputs));
  const TensorSpec& spec = info.inputs[*input];
  if (frame.hop < 1 || frame.hop > frame.window) return refuse("the hop must be 1 to the window");
  if (!IsFloat(spec.type)) {
    return refuse("the input is ", std::string(TypeName(spec.type)), "; expected floating point");
  }
  const std::optional<size_t> axis = FindSampleAxis(spec, frame.window);
  if (!axis) return refuse("the input is ", ShapeText(spec.shape), ", with no axis of that window");
  if (std::cmp_equal(spec.time_axis.value_or(-1), *axis) && frame.hop < frame.window &&
      CarriesHistory(info)) {
    return refuse("the carried state would see overlapping steps twice. Make the hop equal to the ",
                  "window, or add ", Mention(setting::kStateNone), " to run each window alone");
  }
  FramedInput framed{.input = *input, .frame = frame, .shape = spec.shape, .axis = *axis};
  std::ranges::replace(framed.shape, kAnySize, int64_t{1});
  framed.shape[*axis] = frame.window;
  const int64_t elements = ElementCount(framed.shape);
  if (elements < 1 || elements > max_elements) {
    return refuse("a window has ", elements, " elements; expected 1 to ", max_elements);
  }
  framed.channels = elements / frame.window;
  return framed;
}

absl::StatusOr<OverlappedOutput> ResolveOverlap(const ModelInfo& info, const ChunkPlan& plan,
                                                const std::string& name, int64_t hop) {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat(Mention(setting::kOverlapAdd, name, hop), ": ", why...));
  };
  const std::optional<size_t> output = FindTensor(info.outputs, name);
  if (!output) return refuse("no such output; the outputs are ", TensorNames(info.outputs));
  if (const DataType type = info.outputs[*output].type; type != DataType::kFloat32) {
    return refuse("the output is ", std::string(TypeName(type)), "; expected float32");
  }
  Shape shape = plan.output_shapes()[*output];
  const int64_t block = ElementCount(shape);
  const auto axis = std::ranges::find(shape, block);
  if (axis == shape.end()) {
    return refuse("the output is ", ShapeText(shape), "; expected one axis of samples");
  }
  if (hop < 1 || hop > block) return refuse("the hop must be 1 to the block's ", block, " samples");
  *axis = hop;
  return OverlappedOutput{*output, block, hop, std::move(shape)};
}

// frame → model → overlap-add, where the first signals are the model's inputs.
std::shared_ptr<const StageGraph> StagesOf(const ServedModel& model) {
  const ModelInfo& info = model.info();
  auto graph = std::make_shared<StageGraph>();
  const auto add_signal = [&] {
    graph->signals.emplace_back();
    return graph->signals.size() - 1;
  };
  auto run = std::make_shared<ModelStage>();
  for (size_t i = 0; i < info.inputs.size(); ++i) run->inputs.push_back({.signal = add_signal()});
  // With no windows to count, each chunk is one item of this.
  run->pace = add_signal();
  for (const FramedInput& framed : model.framed_inputs) {
    const TensorSpec& spec = info.inputs[framed.input];
    const auto [window, hop] = framed.frame;
    auto cut = std::make_shared<WindowStage>();
    cut->in = framed.input;
    cut->out = run->pace = add_signal();
    cut->buffer = graph->buffers.size();
    cut->width = framed.channels;
    cut->windowing = {.window = window, .hop = hop, .lead = window - hop};
    graph->buffers.push_back(cut->windowing.Buffer(spec.name, framed.channels));
    const int64_t outer = ElementCount(std::span(framed.shape).first(framed.axis));
    const bool converts = outer > 1 || spec.type != DataType::kFloat32;
    run->inputs[framed.input] = {.signal = cut->out,
                                 .converted = converts ? ElementCount(framed.shape) : 0,
                                 .type = spec.type,
                                 .window = window,
                                 .outer = outer};
    graph->nodes.push_back({cut});
  }
  for (const TensorSpec& spec : info.outputs) {
    run->outputs.push_back({.signal = add_signal(), .type = spec.type});
    graph->outputs.push_back(run->outputs.back().signal);
  }
  if (info.state_size > 0) {
    run->block = 0;
    graph->blocks.push_back({.initial = model.model->NewState(), .model = model.model});
  }
  graph->nodes.push_back({run});
  for (const OverlappedOutput& overlapped : model.overlapped_outputs) {
    auto add = std::make_shared<OverlapStage>();
    add->name = info.outputs[overlapped.output].name;
    add->in = graph->outputs[overlapped.output];
    add->out = graph->outputs[overlapped.output] = add_signal();
    add->overlap = graph->overlaps.size();
    add->block = overlapped.block;
    add->hop = overlapped.hop;
    graph->overlaps.push_back(add->Buffer());
    graph->nodes.push_back({add});
  }
  return graph;
}

}  // namespace

std::vector<Tensor> ExampleChunk(const ServedModel& model) {
  std::vector<Tensor> inputs = model.model->ExampleInputs();
  for (const FramedInput& framed : model.framed_inputs) {
    Tensor& input = inputs[framed.input];
    input.shape = framed.shape;
    input.bytes.assign(ByteCount(input.type, input.shape), std::byte{0});
  }
  return inputs;
}

absl::StatusOr<std::shared_ptr<const ChunkPlan>> PlanFor(const Model& model,
                                                         std::span<const Tensor> inputs) {
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Tensor::view);
  return model.Prepare(views);
}

absl::Status ResolveFraming(const ModelSettings& settings, ServedModel& model) {
  if (settings.frames.empty() && settings.overlap_add.empty()) return absl::OkStatus();
  for (const auto& [name, frame] : settings.frames) {
    if (frame.hop != settings.frames.begin()->second.hop) {
      return absl::InvalidArgumentError(
          absl::StrCat(Mention(setting::kFrame), ": all framed inputs must have the same hop"));
    }
    auto framed = ResolveFrame(model.info(), name, frame, settings.model.limits.chunk_elements);
    if (!framed.ok()) return framed.status();
    model.framed_inputs.push_back(*std::move(framed));
  }
  const auto plan = PlanFor(*model.model, ExampleChunk(model));
  if (!plan.ok()) return plan.status();
  for (const auto& [name, hop] : settings.overlap_add) {
    auto overlapped = ResolveOverlap(model.info(), **plan, name, hop);
    if (!overlapped.ok()) return overlapped.status();
    model.overlapped_outputs.push_back(*std::move(overlapped));
  }
  model.stages = StagesOf(model);
  return absl::OkStatus();
}

bool FramingSettlesShapes(const ServedModel& model) {
  for (size_t input = 0; input < model.info().inputs.size(); ++input) {
    const TensorSpec& spec = model.info().inputs[input];
    if (spec.unused || model.FindFramed(input) != nullptr) continue;
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (spec.shape[axis] == kAnySize && axis != spec.batch_axis && axis != spec.time_axis) {
        return false;
      }
    }
  }
  return model.framed();
}

}  // namespace runnel
