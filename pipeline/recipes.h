// The pipelines that ship in the binary. Each is a file in pipeline/recipes.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

namespace runnel {

std::vector<std::string> RecipeNames();

// The recipe as a pipeline's file, for the file or folder at `path`, or with none for a usual one.
// With `in_place`, its paths are relative to that folder, or to the file's.
absl::StatusOr<std::string> RecipeText(std::string_view name, const std::string& path = "",
                                       bool in_place = false);

// A sentence, led by a line feed, that names the recipe for `path`. Empty if none fits.
std::string RecipeAdvice(const std::string& path);

// Whether it is named NAME.pipeline.yaml or NAME.pipeline.yml.
bool IsPipelineFile(const std::string& path);

}  // namespace runnel
