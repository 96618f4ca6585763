// Works out which model files a configuration serves, and with what settings.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "config/config.h"
#include "server/catalog/model_loader.h"

namespace runnel {

// Where an entry covers several models, a setting that names a tensor goes to those that have it.
// A model's messages name YAML keys, unless the command line gave its path or one of its settings.
absl::StatusOr<std::vector<ModelSource>> FindModelSources(const std::vector<ModelEntry>& entries,
                                                          const ModelLimits& limits);

// Differs once a model of these entries is added, changed or removed. Opens no model.
std::string ModelsStamp(const std::vector<ModelEntry>& entries);

}  // namespace runnel
