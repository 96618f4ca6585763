// Keeps the served models in step with the configuration and the model folders.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "config/config.h"
#include "server/catalog/model_loader.h"
#include "server/catalog/reload_statistics.h"
#include "server/files/watcher.h"

namespace runnel {

// The catalog must outlive it.
class Reloader {
 public:
  // `config_path` may be empty. Reads that file.
  Reloader(std::string config_path, Config flags, Catalog& catalog);

  // What the file and the flags say of the server.
  absl::StatusOr<ServerSettings> Settings() const;
  // Loads every model or fails, and from then on reloads on a thread of its own. Call once, after
  // Settings has succeeded and before anything below.
  absl::Status Start(std::shared_ptr<MemoryBudget> budget);

  // Reads the configuration and every model again, soon. Safe from any thread.
  void Ask() { watcher_->Ask(); }
  const ReloadStatistics& statistics() const { return statistics_; }

 private:
  void ReadConfigAgain();
  std::string Stamp();
  absl::Status LoadModels(bool reread);
  void Reload(bool asked);

  const std::string config_path_;
  const Config flags_;
  std::string config_stamp_;
  absl::StatusOr<Config> config_;
  // As they were at the start: only a restart changes these.
  Assignments<ServerSettings> server_;
  Catalog& catalog_;
  std::shared_ptr<MemoryBudget> budget_;
  std::optional<ModelLoader> loader_;
  // Loads that lacked memory and were tried again. Part of the stamp.
  int64_t retries_ = 0;
  ReloadStatistics statistics_;
  std::optional<Watcher> watcher_;
};

}  // namespace runnel
