#include "cli/common/local_model.h"

#include "cli/flags/setting_flags.h"
#include "config/model_files.h"
#include "config/triton_model.h"
#include "config/wording.h"
#include "engine/explain.h"
#include "pipeline/settings/model_settings.h"

namespace runnel {

std::vector<Flag> LocalModel::Flags() {
  return Join({{Required({"MODEL", "", "An ONNX file, a NAME.pipeline.yaml, or its folder",
                          SetText(path_)})},
               SettingFlags(ModelSettingTable(), given_)});
}

ModelSettings LocalModel::settings() const {
  ModelSettings settings = Applied(given_);
  settings.wording = AsFlags;
  return settings;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> LocalModel::Load(
    const ModelSettings& settings) const {
  const absl::StatusOr<ModelFile> file = FindOneModel(path_, !settings.recipe.empty());
  if (!file.ok()) return file.status();
  return LoadServedModel(file->name, file->version, file->path, SettingsFor(*file, settings));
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
  const absl::StatusOr<ModelFile> file = FindOneModel(path_, !settings().recipe.empty());
  const WordingScope wording(AsFlags);
  return file.ok() ? ExplainModel(file->path, SettingsFor(*file, settings()).model)
                   : std::vector<std::string>();
}

ModelDescription WithBatchOfOne(const ServedModel& model) {
  ModelDescription description = DescriptionOf(model);
  if (description.is_pipeline()) return description;
  for (size_t i = 0; i < description.inputs.size(); ++i) {
    const std::optional<int> batch = model.info().inputs[i].batch_axis;
    Shape& shape = description.inputs[i].shape;
    if (batch && shape[*batch] == kAnySize) shape[*batch] = 1;
  }
  return description;
}

}  // namespace runnel
