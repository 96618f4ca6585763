#include "config/reloader.h"

#include <spdlog/spdlog.h>

#include "config/model_sources.h"
#include "server/memory/meter.h"

namespace runnel {

Reloader::Reloader(std::string config_path, Config flags, Catalog& catalog)
    : config_path_(std::move(config_path)), flags_(std::move(flags)), catalog_(catalog) {
  ReadConfigAgain();
  if (config_.ok()) server_ = config_->server;
}

absl::StatusOr<ServerSettings> Reloader::Settings() const {
  if (!config_.ok()) return config_.status();
  return Applied(server_);
}

absl::Status Reloader::Start(std::shared_ptr<MemoryBudget> budget) {
  budget_ = std::move(budget);
  loader_.emplace(catalog_, budget_);
  std::string stamp = Stamp();
  if (absl::Status status = LoadModels(/*reread=*/false); !status.ok()) return status;
  stamp += loader_->ExternalStamp();
  watcher_.emplace(
      Applied(server_).reload_interval, std::move(stamp), [this] { return Stamp(); },
      [this](bool asked) { Reload(asked); });
  return absl::OkStatus();
}

void Reloader::ReadConfigAgain() {
  config_stamp_ = FileStamp(config_path_);
  config_ = ReadConfig(config_path_, flags_);
}

std::string Reloader::Stamp() {
  if (FileStamp(config_path_) != config_stamp_) ReadConfigAgain();
  if (loader_->TakeRetry()) ++retries_;
  return std::to_string(retries_) + config_stamp_ +
         (config_.ok() ? ModelsStamp(config_->models) : "") + loader_->ExternalStamp();
}

absl::Status Reloader::LoadModels(bool reread) {
  if (!config_.ok()) return config_.status();
  const auto sources = [this] {
    // It may parse models' graphs, for the names of their tensors.
    const MemoryMeter meter(budget_, MemoryUse::kCompiling);
    return FindModelSources(config_->models, Applied(server_).model_limits);
  }();
  if (!sources.ok()) return sources.status();
  return loader_->Load(*sources, reread);
}

void Reloader::Reload(bool asked) {
  if (config_.ok() && config_->server != server_) {
    spdlog::warn("{}: settings outside 'models' take effect at the next start", config_path_);
  }
  const absl::Status status = LoadModels(/*reread=*/asked);
  if (status.ok()) {
    spdlog::info("reloaded");
  } else {
    spdlog::error("reload failed, and what was serving goes on: {}", std::string(status.message()));
    ++statistics_.failures;
  }
  statistics_.last_succeeded = status.ok();
  ++statistics_.reloads;
}

}  // namespace runnel
