#include "pipeline/served_model.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <xxhash.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/wording.h"
#include "pipeline/inputs.h"
#include "pipeline/sample_rate.h"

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

// Random draws are no history.
bool CarriesHistory(const ModelInfo& info) {
  return std::ssize(info.state) > (info.draws_random ? 1 : 0);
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

// Inputs of the shapes that streams will bring.
std::vector<Tensor> ExampleChunk(const ServedModel& model) {
  std::vector<Tensor> inputs = model.model->ExampleInputs();
  for (const FramedInput& framed : model.framed_inputs) {
    Tensor& input = inputs[framed.input];
    input.shape = framed.shape;
    input.bytes.assign(ElementCount(input.shape) * ByteSize(input.type), std::byte{0});
  }
  return inputs;
}

absl::StatusOr<std::shared_ptr<const ChunkPlan>> PlanFor(const ServedModel& model,
                                                         std::span<const Tensor> inputs) {
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Tensor::view);
  return model.model->Prepare(views);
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
  const auto plan = PlanFor(model, ExampleChunk(model));
  if (!plan.ok()) return plan.status();
  for (const auto& [name, hop] : settings.overlap_add) {
    auto overlapped = ResolveOverlap(model.info(), **plan, name, hop);
    if (!overlapped.ok()) return overlapped.status();
    model.overlapped_outputs.push_back(*std::move(overlapped));
  }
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

// Checkpoints hold this, so it must stay the same in every release.
std::string WithFraming(const std::string& fingerprint, const ModelSettings& settings) {
  std::string framing;
  for (const auto& [name, frame] : settings.frames) {
    absl::StrAppend(&framing, "frame ", name, "=", frame.window, ":", frame.hop, "\n");
  }
  for (const auto& [name, hop] : settings.overlap_add) {
    absl::StrAppend(&framing, "overlap-add ", name, "=", hop, "\n");
  }
  if (settings.unscaled) framing += "unscaled\n";
  if (framing.empty()) return fingerprint;
  return absl::StrFormat("%s-%016x", fingerprint, XXH64(framing.data(), framing.size(), 0));
}

// Release 0.1.0 had no setting for unscaled audio: its clients sent such floats as they were.
std::vector<std::string> FormerFingerprints(const ModelInfo& info, const ModelSettings& settings) {
  ModelSettings as_released = settings;
  as_released.unscaled = false;
  std::vector<std::string> former;
  if (settings.unscaled) former.push_back(WithFraming(info.fingerprint, as_released));
  for (const std::string& fingerprint : info.former_fingerprints) {
    former.push_back(WithFraming(fingerprint, settings));
    if (settings.unscaled) former.push_back(WithFraming(fingerprint, as_released));
  }
  return former;
}

}  // namespace

bool ServedModel::HasFingerprint(std::string_view candidate) const {
  return candidate == fingerprint || std::ranges::count(former_fingerprints, candidate) > 0;
}

bool ServedModel::remembers() const {
  return CarriesHistory(info()) || framed() || !overlapped_outputs.empty();
}

const FramedInput* ServedModel::FindFramed(size_t input) const {
  const auto found = std::ranges::find(framed_inputs, input, &FramedInput::input);
  return found == framed_inputs.end() ? nullptr : &*found;
}

const OverlappedOutput* ServedModel::FindOverlapped(size_t output) const {
  const auto found = std::ranges::find(overlapped_outputs, output, &OverlappedOutput::output);
  return found == overlapped_outputs.end() ? nullptr : &*found;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> LoadServedModel(std::string name,
                                                                   int64_t version,
                                                                   const std::string& path,
                                                                   const ModelSettings& settings) {
  const WordingScope wording(settings.wording);
  auto model = Model::Load(path, settings.model);
  if (!model.ok()) return model.status();
  auto served = std::make_shared<ServedModel>(ServedModel{.name = std::move(name),
                                                          .version = version,
                                                          .model = *std::move(model),
                                                          .unscaled = settings.unscaled,
                                                          .on_update = settings.on_update,
                                                          .wording = settings.wording});
  const absl::StatusOr<int64_t> rate = FindSampleRate(served->info(), settings);
  if (const absl::Status status = rate.ok() ? ResolveFraming(settings, *served) : rate.status();
      !status.ok()) {
    return absl::Status(status.code(), absl::StrCat(path, ": ", status.message()));
  }
  served->sample_rate = *rate;
  served->fingerprint = WithFraming(served->info().fingerprint, settings);
  served->former_fingerprints = FormerFingerprints(served->info(), settings);
  served->origin = OriginOf(*served);
  served->written_origin = WriteOrigin(served->origin);
  if (!FramingSettlesShapes(*served)) served->unsettled_shape = served->info().unsettled_shape;
  return served;
}

std::string WhyNotNarrowed(const ServedModel& model, Precision precision) {
  if (precision == Precision::kFloat32) return "";
  const char* name = precision == Precision::kInt8 ? "int8" : "bf16";
  if (!CanNarrowTo(precision)) return absl::StrCat("this CPU has no ", name, " products");
  const auto plan = PlanFor(model, ExampleChunk(model));
  if (!plan.ok()) return "";
  const std::vector<StepInfo> steps = (*plan)->Steps(/*streams=*/1, /*timed=*/false);
  if (std::ranges::count(steps, precision, &StepInfo::precision) > 0) return "";
  return absl::StrCat("no layer is large enough to gain from ", name,
                      " and even enough to bear it");
}

absl::Status WarmUp(const ServedModel& model) {
  const std::vector<Tensor> inputs = ExampleChunk(model);
  const auto plan = PlanFor(model, inputs);
  if (!plan.ok()) return plan.status();

  std::vector<const void*> input_data(inputs.size());
  std::ranges::transform(inputs, input_data.begin(), [](auto& in) { return in.bytes.data(); });
  std::vector<std::vector<std::byte>> outputs(model.info().outputs.size());
  std::vector<void*> output_data(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].resize(ElementCount((*plan)->output_shapes()[i]) *
                      ByteSize(model.info().outputs[i].type));
    output_data[i] = outputs[i].data();
  }
  StreamState state = model.model->NewState();
  // Made-up values may well fail where real ones do not, so the job's status says nothing.
  Job job{plan->get(), input_data, output_data, &state};
  Runner().Run({&job, 1});
  return absl::OkStatus();
}

}  // namespace runnel
