// What a configuration file or a command line says, and how the two combine.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "config/server_settings.h"
#include "pipeline/served_model.h"
#include "pipeline/settings/setting.h"

namespace runnel {

struct ModelEntry {
  // A file or a folder to serve.
  std::string path;
  // With a path, the name to serve its model under. Without, the model that `settings` are for.
  // An entry with neither is for all models.
  std::string name;
  Assignments<ModelSettings> settings;
  // "runnel.yaml:12: ", to start a message with. Empty for the command line.
  std::string origin;
};

// Later assignments and entries override earlier ones.
struct Config {
  Assignments<ServerSettings> server;
  std::vector<ModelEntry> models;
};

// An error starts with the file's path and the line.
absl::StatusOr<Config> ReadConfigFile(const std::string& path);

// The file at `path`, if that is not empty, overridden by `flags`.
absl::StatusOr<Config> ReadConfig(const std::string& path, const Config& flags);

}  // namespace runnel
