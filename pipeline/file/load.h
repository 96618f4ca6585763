// Reads a pipeline's file, or a recipe.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <string_view>

#include "pipeline/served_model.h"

namespace runnel {

// Every pipeline's fingerprint starts with this, and no model's does.
inline constexpr std::string_view kPipelineMark = "p";

// Sets all of `served` that is not given in `settings`, but for its origin.
absl::Status LoadPipeline(const std::string& path, const ModelSettings& settings,
                          ServedModel& served);

}  // namespace runnel
