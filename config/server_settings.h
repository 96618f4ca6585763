// The settings of `runnel serve` that are not about one model.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <string>
#include <vector>

#include "engine/model_options.h"
#include "pipeline/settings/setting.h"
#include "server/access/options.h"
#include "server/log/log.h"
#include "server/server.h"
#include "server/store/options.h"

namespace runnel {

struct ServerSettings {
  ServerOptions server;
  std::string metrics_listen = "127.0.0.1:8002";
  // How often models and the configuration are checked for changes. Zero leaves that to SIGHUP.
  std::chrono::milliseconds reload_interval = std::chrono::seconds(2);
  ModelLimits model_limits;
  AccessOptions access;
  StoreOptions store;
  LogOptions log;
};

const std::vector<Setting<ServerSettings>>& ServerSettingTable();

// Refuses settings that make sense only together with another.
absl::Status CheckCombination(const ServerSettings& settings);

}  // namespace runnel
