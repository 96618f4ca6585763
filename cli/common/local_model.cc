#include "cli/common/local_model.h"

#include <filesystem>

#include "cli/flags/setting_flags.h"
#include "config/model_files.h"
#include "config/model_settings.h"
#include "engine/explain.h"

namespace runnel {
namespace {

client::TensorInfo InfoOf(const TensorSpec& spec) {
  client::TensorInfo info = {spec.name, spec.type, spec.shape, spec.time_axis, spec.unused};
  if (spec.batch_axis && info.shape[*spec.batch_axis] == kAnySize) info.shape[*spec.batch_axis] = 1;
  return info;
}

// In a folder, the highest version of its one model.
absl::StatusOr<ModelFile> FindModel(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_directory(path, error)) return ModelFileAt(path);
  const absl::StatusOr<std::vector<ModelFile>> files = FindModelFiles(path);
  if (!files.ok()) return files.status();
  ModelFile highest = files->front();
  for (const ModelFile& file : *files) {
    if (file.name != highest.name) {
      return absl::InvalidArgumentError(path + " holds several models; name one of their files");
    }
    if (file.version > highest.version) highest = file;
  }
  return highest;
}

}  // namespace

std::vector<Flag> LocalModel::Flags() {
  return Join({{Required({"MODEL", "", "An ONNX file, or its folder", SetText(path_)})},
               SettingFlags(ModelSettingTable(), given_)});
}

absl::StatusOr<std::shared_ptr<const ServedModel>> LocalModel::Load(
    const ModelSettings& settings) const {
  const absl::StatusOr<ModelFile> file = FindModel(path_);
  if (!file.ok()) return file.status();
  return LoadServedModel(file->name, file->version, file->path, settings);
}

absl::StatusOr<std::shared_ptr<const ServedModel>> LocalModel::LoadFor(
    const InputFiles& inputs, ModelSettings settings) const {
  settings.model.example_shapes = inputs.ArrayShapes();
  for (const auto& [input, frame] : settings.frames) settings.model.example_shapes.erase(input);
  auto model = Load(settings);
  if (model.ok() && !inputs.all_arrays() && !(*model)->unsettled_shape.empty()) {
    return absl::FailedPreconditionError((*model)->unsettled_shape);
  }
  return model;
}

std::vector<std::string> LocalModel::Explain() const {
  const absl::StatusOr<ModelFile> file = FindModel(path_);
  return file.ok() ? ExplainModel(file->path, settings().model) : std::vector<std::string>();
}

client::ModelDescription Describe(const ServedModel& model) {
  client::ModelDescription description = {
      .name = model.name, .sample_rate = model.sample_rate, .unscaled = model.unscaled};
  for (const TensorSpec& spec : model.info().inputs) description.inputs.push_back(InfoOf(spec));
  for (const TensorSpec& spec : model.info().outputs) description.outputs.push_back(InfoOf(spec));
  for (const StateSpec& spec : model.info().state) {
    description.state.push_back({spec.name, spec.type, spec.shape});
  }
  for (const FramedInput& framed : model.framed_inputs) {
    client::TensorInfo& input = description.inputs[framed.input];
    input.shape = framed.shape;
    input.window = framed.frame.window;
    input.hop = framed.frame.hop;
    input.channels = framed.channels;
  }
  return description;
}

}  // namespace runnel
