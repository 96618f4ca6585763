// Reads a model's folder in a Triton repository: NAME/config.pbtxt, and NAME/VERSION/FILE.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

#include "config/model_files.h"
#include "pipeline/served_model.h"

namespace runnel {

inline constexpr char kTritonConfigName[] = "config.pbtxt";

struct TritonModel {
  // Those that its version policy serves.
  std::vector<ModelFile> versions;
  // If it has none, because it is for another back end: a line that says so.
  std::string skipped;
};

// Refuses by name what cannot be honoured. May throw std::filesystem::filesystem_error.
absl::StatusOr<TritonModel> ReadTritonModel(const std::filesystem::path& folder);

// `given`, and what the file's repository says wherever that is silent.
ModelSettings SettingsFor(const ModelFile& file, ModelSettings given);

}  // namespace runnel
