#include "python/loaded_model.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "cli/report/model_report.h"
#include "config/model_files.h"
#include "config/triton_model.h"
#include "pipeline/description.h"

namespace runnel::python {
namespace {

absl::StatusOr<std::shared_ptr<const ServedModel>> LoadReady(const std::string& path,
                                                             const std::vector<Keyword>& keywords) {
  const absl::StatusOr<ModelSettings> settings = SettingsOf(keywords);
  if (!settings.ok()) return settings.status();
  const absl::StatusOr<ModelFile> file = FindOneModel(path, !settings->recipe.empty());
  if (!file.ok()) return file.status();
  auto model =
      LoadServedModel(file->name, file->version, file->path, SettingsFor(*file, *settings));
  if (!model.ok()) return model;
  if (const std::string& unsettled = (*model)->unsettled_shape; !unsettled.empty()) {
    return absl::FailedPreconditionError(unsettled);
  }
  if (absl::Status status = WarmUp(**model); !status.ok()) return status;
  return model;
}

nb::list SpecFields(const std::vector<TensorInfo>& tensors) {
  nb::list specs;
  for (const TensorInfo& tensor : tensors) {
    nb::dict spec;
    spec["name"] = Text(tensor.name);
    spec["type"] = static_cast<int>(tensor.type);
    spec["shape"] = tensor.shape;
    spec["time_axis"] = tensor.time_axis;
    spec["unused"] = tensor.unused;
    spec["content"] = static_cast<int>(tensor.content);
    spec["period"] = tensor.period;
    if (tensor.window == 0) {
      spec["overlap_add_hop"] = tensor.hop;
    } else {
      const nb::dict frame;
      frame["window"] = tensor.window;
      frame["hop"] = tensor.hop;
      frame["channels"] = tensor.channels;
      spec["frame"] = frame;
    }
    specs.append(spec);
  }
  return specs;
}

nb::list StageFields(const std::vector<StageInfo>& infos) {
  nb::list stages;
  for (const StageInfo& info : infos) {
    const nb::dict stage;
    stage["name"] = Text(info.name);
    stage["kind"] = Text(info.kind);
    stage["detail"] = Text(info.detail);
    stages.append(stage);
  }
  return stages;
}

}  // namespace

std::unique_ptr<LoadedModel> LoadedModel::Load(const nb::bytes& path,
                                               const std::vector<Keyword>& keywords) {
  const std::string file(path.c_str(), path.size());
  return std::make_unique<LoadedModel>(Compute([&] { return LoadReady(file, keywords); }));
}

LoadedModel::LoadedModel(std::shared_ptr<const ServedModel> served)
    : served_(std::move(served)), results_(DescriptionOf(*served_)) {}

std::shared_ptr<const ServedModel> LoadedModel::served() const {
  if (served_ == nullptr) Raise(ErrorFor(absl::CancelledError("the model is closed")));
  return served_;
}

nb::dict LoadedModel::Describe() const {
  const ModelDescription model = DescriptionOf(*served());
  nb::dict fields;
  fields["name"] = Text(model.name);
  fields["version"] = model.version;
  fields["fingerprint"] = Text(model.fingerprint);
  fields["inputs"] = SpecFields(model.inputs);
  fields["outputs"] = SpecFields(model.outputs);
  fields["state"] = SpecFields(model.state);
  fields["state_summary"] = Text(model.state_summary);
  fields["sample_rate"] = model.sample_rate;
  fields["unscaled"] = model.unscaled;
  fields["stages"] = StageFields(model.stages);
  fields["delay"] = model.delay;
  return fields;
}

nb::str LoadedModel::Report() const {
  const std::shared_ptr<const ServedModel> model = served();
  return Text(ReportText(Compute([&] { return ReportOn(*model); })));
}

void LoadedModel::Close() {
  served_ = nullptr;
  workspaces_.Clear();
}

}  // namespace runnel::python
