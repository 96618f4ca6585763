#include "server/catalog/model_loader.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <new>
#include <set>

#include "engine/wording.h"
#include "pipeline/stream_memory.h"
#include "server/files/watcher.h"
#include "server/memory/meter.h"

namespace runnel {
namespace {

constexpr std::chrono::seconds kShortestRetry{1};
constexpr std::chrono::minutes kLongestRetry{5};

absl::StatusOr<std::shared_ptr<const ServedModel>> LoadForServing(const ModelSource& source) {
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
    const WordingScope wording(model.wording);
    spdlog::warn("{}: runs in float32, whatever {} says: {}", model.name,
                 Mention(setting::kPrecision), why);
  }
  spdlog::info("{}: {}", model.name, model.info().state_summary);
  for (const StateSpec& state : model.info().state) {
    const std::string from = state.output.empty() ? "" : " from " + state.output;
    spdlog::info("{}: carries {} {}{}: {}", model.name, state.name, ShapeText(state.shape), from,
                 state.reason);
  }
}

std::string ExternalStampOf(const ServedModel& model, const std::string& path,
                            const ModelSettings& settings) {
  std::string stamp;
  // A start that is a number names no file, and has the same stamp for ever.
  for (const auto& [name, start] : settings.model.initial) stamp += FileStamp(start);
  for (const std::string& file : model.info().external_files) {
    stamp += FileStamp(std::filesystem::path(path).parent_path() / file);
  }
  return stamp;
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
  wanted_bytes_ = 0;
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
  retry_delay_ = wanted_bytes_ == 0
                     ? Clock::duration(0)
                     : std::clamp<Clock::duration>(2 * retry_delay_, kShortestRetry, kLongestRetry);
  retry_at_ = Clock::now() + retry_delay_;
  if (errors.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrJoin(errors, "\n"));
}

bool ModelLoader::TakeRetry() {
  if (wanted_bytes_ == 0 || Clock::now() < retry_at_ ||
      wanted_bytes_ > budget_->Room(MemoryLevel::kLargeWork)) {
    return false;
  }
  wanted_bytes_ = 0;
  return true;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> ModelLoader::LoadWithinBudget(
    const ModelSource& source, bool replaces) {
  struct Charged {
    MemoryCharge charge;
    std::shared_ptr<const ServedModel> model;
  };
  // Compiling takes many times the memory that its result keeps, and malloc would hold on to it.
  const absl::Cleanup give_back = [this] {
    malloc_trim(0);
    budget_->Measure();
  };
  const auto refuse = [&](int64_t bytes, const std::string& what) {
    wanted_bytes_ = wanted_bytes_ == 0 ? bytes : std::min(wanted_bytes_, bytes);
    return budget_->Refuse(Work::kLoad, what, "raise --limits-memory, or serve fewer models");
  };
  const auto charged = std::make_shared<Charged>();
  absl::Status status = absl::ResourceExhaustedError("out of memory");
  int64_t wanted = 0;
  {
    MemoryMeter meter(budget_, MemoryUse::kCompiling);
    try {
      auto model = LoadForServing(source);
      status = model.status();
      charged->model = std::move(model).value_or(nullptr);
    } catch (const std::bad_alloc&) {
      // From warming up. The status says so already.
    }
    wanted = meter.wanted();
    charged->charge = meter.Keep(MemoryUse::kModels);
  }
  if (!status.ok() && wanted == 0) return status;
  if (!status.ok())
    return refuse(wanted, "loading this model, which takes at least " + SizeText(wanted));
  if (const int64_t kept = charged->charge.bytes();
      !replaces && budget_->RoomAtRest(MemoryLevel::kNewStreams) < 0 &&
      kept >= budget_->large_bytes()) {
    return refuse(kept, "streams beside this model's " + SizeText(kept));
  }
  return std::shared_ptr<const ServedModel>(charged, charged->model.get());
}

absl::StatusOr<ModelLoader::Loaded> ModelLoader::Refresh(const ModelSource& source, bool reread) {
  std::string stamp = ModelStamp(source.path);
  const auto old = loaded_.find({source.name, source.version});
  const bool same_settings = old != loaded_.end() && old->second.settings == source.settings;
  const bool same_file = old != loaded_.end() && old->second.stamp == stamp;
  // Taken before the load where the names are known, so that a write during it is seen.
  std::string external =
      same_file ? ExternalStampOf(*old->second.model, source.path, source.settings) : "";
  if (same_settings && same_file && old->second.external_stamp == external && !reread)
    return old->second;

  auto model = LoadWithinBudget(source, /*replaces=*/old != loaded_.end());
  if (!model.ok()) return model.status();
  if (same_settings && old->second.model->written_origin == (*model)->written_origin &&
      NewMemory(*old->second.model, 0, {})->state == NewMemory(**model, 0, {})->state) {
    // Old and new streams go on sharing their weights and their batches.
    model = old->second.model;
  } else {
    LogFindings(**model, source);
  }
  if (!same_file) external = ExternalStampOf(**model, source.path, source.settings);
  return Loaded{.path = source.path,
                .settings = source.settings,
                .stamp = std::move(stamp),
                .external_stamp = std::move(external),
                .model = *std::move(model)};
}

std::string ModelLoader::ExternalStamp() const {
  std::string stamp;
  for (const auto& [key, loaded] : loaded_)
    stamp += ExternalStampOf(*loaded.model, loaded.path, loaded.settings);
  return stamp;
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
