// The files that a pipeline names.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace runnel {

// The names of the folder's files that match, in any letter case, sorted. A file with ".int8" in
// its name is left out where there is one of that name without it.
std::vector<std::string> FilesMatching(const std::filesystem::path& folder,
                                       const std::string& pattern);
// `path` is relative to `folder`, and may have a `*` in its last part.
absl::StatusOr<std::filesystem::path> OneFile(const std::filesystem::path& folder,
                                              const std::string& path);

}  // namespace runnel
