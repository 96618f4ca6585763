#include "pipeline/description.h"

#include "pipeline/served_model.h"
#include "pipeline/stages/stage.h"

namespace runnel {
namespace {

std::vector<TensorInfo> InfosOf(const std::vector<TensorSpec>& specs) {
  std::vector<TensorInfo> infos;
  infos.reserve(specs.size());
  for (const TensorSpec& spec : specs) {
    infos.push_back({.name = spec.name,
                     .type = spec.type,
                     .shape = spec.shape,
                     .time_axis = spec.time_axis,
                     .unused = spec.unused});
  }
  return infos;
}

}  // namespace

ModelDescription DescriptionOf(const ServedModel& model) {
  const ModelInfo& info = model.info();
  ModelDescription description = {.name = model.name,
                                  .version = model.version,
                                  .fingerprint = model.fingerprint,
                                  .inputs = InfosOf(info.inputs),
                                  .outputs = InfosOf(info.outputs),
                                  .state_summary = info.state_summary,
                                  .sample_rate = model.sample_rate,
                                  .unscaled = model.unscaled};
  for (const StateSpec& state : info.state) {
    description.state.push_back({.name = state.name, .type = state.type, .shape = state.shape});
  }
  // Framing fixes the length of a window and of a block, so that neither has an axis to cut.
  for (const FramedInput& framed : model.framed_inputs) {
    TensorInfo& input = description.inputs[framed.input];
    input.shape = framed.shape;
    input.time_axis.reset();
    input.window = framed.frame.window;
    input.hop = framed.frame.hop;
    input.channels = framed.channels;
  }
  for (const OverlappedOutput& overlapped : model.overlapped_outputs) {
    TensorInfo& output = description.outputs[overlapped.output];
    output.shape = overlapped.shape;
    output.time_axis.reset();
    output.hop = overlapped.hop;
  }
  if (!model.is_pipeline()) return description;
  description.stages = model.stages->described;
  description.delay = model.stages->delay;
  for (size_t i = 0; i < description.outputs.size(); ++i) {
    const SignalSpec& signal = model.stages->signals[model.stages->outputs[i]];
    description.outputs[i].content = signal.content;
    if (signal.content == Content::kRows) description.outputs[i].period = signal.period;
  }
  return description;
}

}  // namespace runnel
