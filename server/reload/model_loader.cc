#include "server/reload/model_loader.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <set>

#include "server/files/watcher.h"

namespace runnel {
namespace {

absl::StatusOr<std::shared_ptr<const ServedModel>> LoadForServing(const ModelSource& source) {
  // Compiling takes many times the memory that its result keeps, and malloc would hold on to it.
  const absl::Cleanup give_back = [] { malloc_trim(0); };
  auto model = LoadServedModel(source.name, source.version, source.path, source.settings);
  if (!model.ok()) return model;
  if (const std::string& unsettled = (*model)->unsettled_shape; !unsettled.empty()) {
    return absl::FailedPreconditionError(unsettled);
  }
  if (absl::Status status = WarmUp(**model); !status.ok()) return status;
  return model;
}

void LogFindings(const ServedModel& model, const ModelSource& source) {
  spdlog::info("loaded {} version {} from {}", model.name, model.version, source.path);
  if (model.sample_rate != 0)
    spdlog::info("{}: takes audio at {} Hz", model.name, model.sample_rate);
  if (const std::string why = WhyNotNarrowed(model, source.settings.model.precision);
      !why.empty()) {
    spdlog::warn("{}: runs in float32, whatever --precision says: {}", model.name, why);
  }
  spdlog::info("{}: {}", model.name, model.info().state_summary);
  for (const StateSpec& state : model.info().state) {
    const std::string from = state.output.empty() ? "" : " from " + state.output;
    spdlog::info("{}: carries {} {}{}: {}", model.name, state.name, ShapeText(state.shape), from,
                 state.reason);
  }
}

std::string WithPath(const std::string& path, const absl::Status& status) {
  const std::string message(status.message());
  return message.starts_with(path) ? message : absl::StrCat(path, ": ", message);
}

}  // namespace

std::string ModelStamp(const std::string& path) {
  return FileStamp(path) + FileStamp(path + ".data") + FileStamp(path + "_data") +
         FileStamp(std::filesystem::path(path).replace_extension(".data"));
}

absl::Status ModelLoader::Load(const std::vector<ModelSource>& sources, bool reread) {
  ByNameAndVersion models;
  std::set<std::string> failed_names;
  std::vector<std::string> errors;
  for (const ModelSource& source : sources) {
    absl::StatusOr<Loaded> loaded = Refresh(source, reread);
    if (loaded.ok()) {
      models[{source.name, source.version}] = *std::move(loaded);
    } else {
      failed_names.insert(source.name);
      errors.push_back(WithPath(source.path, loaded.status()));
    }
  }
  for (const auto& old : loaded_) {
    if (failed_names.contains(old.first.first)) models.insert(old);
  }
  Publish(std::move(models));
  if (errors.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrJoin(errors, "\n"));
}

absl::StatusOr<ModelLoader::Loaded> ModelLoader::Refresh(const ModelSource& source,
                                                         bool reread) const {
  std::string stamp = ModelStamp(source.path);
  const auto old = loaded_.find({source.name, source.version});
  const bool same_settings = old != loaded_.end() && old->second.settings == source.settings;
  if (same_settings && old->second.stamp == stamp && !reread) return old->second;

  auto model = LoadForServing(source);
  if (!model.ok()) return model.status();
  if (same_settings && old->second.model->fingerprint == (*model)->fingerprint) {
    // Old and new streams go on sharing their weights and their batches.
    model = old->second.model;
  } else {
    LogFindings(**model, source);
  }
  return Loaded{source.settings, std::move(stamp), *std::move(model)};
}

void ModelLoader::Publish(ByNameAndVersion models) {
  Catalog::Models served;
  for (const auto& entry : models) served.push_back(entry.second.model);
  catalog_.Replace(std::move(served));
  for (const auto& [key, old] : loaded_) {
    if (!models.contains(key)) spdlog::info("removed {} version {}", key.first, key.second);
  }
  loaded_ = std::move(models);
}

}  // namespace runnel
