// A folder of recordings, each of which is a stream.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace runnel {

struct FolderEntry {
  std::string path;
  // Its file's stem, or its whole name where that alone tells it from another's.
  std::string name;
};

// Its files, sorted, without hidden ones and those in further folders. Finding none is an error.
absl::StatusOr<std::vector<FolderEntry>> ListFolder(const std::string& folder);

}  // namespace runnel
