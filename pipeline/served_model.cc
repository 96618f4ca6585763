#include "pipeline/served_model.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "engine/wording.h"
#include "pipeline/audio/sample_rate.h"
#include "pipeline/byte_count.h"
#include "pipeline/file/load.h"
#include "pipeline/framing.h"
#include "pipeline/recipes.h"
#include "pipeline/stages/stage.h"

namespace runnel {
namespace {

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

absl::Status LoadModel(const std::string& path, const ModelSettings& settings,
                       ServedModel& served) {
  if (!settings.stage_settings.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": ", Mention(setting::kStage), " needs a recipe or a pipeline's file"));
  }
  auto model = Model::Load(path, settings.model);
  if (!model.ok()) return model.status();
  served.model = *std::move(model);
  const absl::StatusOr<int64_t> rate = FindSampleRate(served.info(), settings);
  if (const absl::Status status = rate.ok() ? ResolveFraming(settings, served) : rate.status();
      !status.ok()) {
    return {status.code(), absl::StrCat(path, ": ", status.message())};
  }
  served.sample_rate = *rate;
  served.fingerprint = WithFraming(served.info().fingerprint, settings);
  served.former_fingerprints = FormerFingerprints(served.info(), settings);
  if (!served.info().unsettled_shape.empty() && !FramingSettlesShapes(served)) {
    served.unsettled_shape = served.info().unsettled_shape + RecipeAdvice(path);
  }
  return absl::OkStatus();
}

}  // namespace

const ModelInfo& ServedModel::info() const { return is_pipeline() ? stages->info : model->info(); }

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
  auto served = std::make_shared<ServedModel>(ServedModel{.name = std::move(name),
                                                          .version = version,
                                                          .unscaled = settings.unscaled,
                                                          .on_update = settings.on_update,
                                                          .wording = settings.wording,
                                                          .triton = settings.triton});
  const bool is_pipeline = !settings.recipe.empty() || IsPipelineFile(path);
  const absl::Status status =
      is_pipeline ? LoadPipeline(path, settings, *served) : LoadModel(path, settings, *served);
  if (!status.ok()) {
    const std::string advice = is_pipeline ? "" : RecipeAdvice(path);
    return absl::Status(status.code(), absl::StrCat(status.message(), advice));
  }
  served->origin = OriginOf(*served);
  served->written_origin = WriteOrigin(served->origin);
  return served;
}

std::string WhyNotNarrowed(const ServedModel& model, Precision precision) {
  if (precision == Precision::kFloat32) return "";
  const char* name = precision == Precision::kInt8 ? "int8" : "bf16";
  if (!CanNarrowTo(precision)) return absl::StrCat("this CPU has no ", name, " products");
  std::vector<std::shared_ptr<const ChunkPlan>> plans;
  if (model.is_pipeline()) {
    for (const auto& own : model.stages->plans) plans.insert(plans.end(), own.begin(), own.end());
  } else {
    const auto plan = PlanFor(*model.model, ExampleChunk(model));
    if (!plan.ok()) return "";
    plans.push_back(*plan);
  }
  for (const auto& plan : plans) {
    const std::vector<StepInfo> steps = plan->Steps(/*streams=*/1, /*timed=*/false);
    if (std::ranges::count(steps, precision, &StepInfo::precision) > 0) return "";
  }
  return absl::StrCat("no layer is large enough to gain from ", name,
                      " and even enough to bear it");
}

absl::Status WarmUp(const ServedModel& model) {
  // Its plans were compiled as it loaded.
  if (model.is_pipeline()) return absl::OkStatus();
  const std::vector<Tensor> inputs = ExampleChunk(model);
  const auto plan = PlanFor(*model.model, inputs);
  if (!plan.ok()) return plan.status();

  std::vector<const void*> input_data(inputs.size());
  std::ranges::transform(inputs, input_data.begin(), [](auto& in) { return in.bytes.data(); });
  std::vector<std::vector<std::byte>> outputs(model.info().outputs.size());
  std::vector<void*> output_data(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].resize(ByteCount(model.info().outputs[i].type, (*plan)->output_shapes()[i]));
    output_data[i] = outputs[i].data();
  }
  StreamState state = model.model->NewState();
  // Made-up values may well fail where real ones do not, so the job's status says nothing.
  Job job{plan->get(), input_data, output_data, &state};
  Runner().Run({&job, 1});
  return absl::OkStatus();
}

}  // namespace runnel
