// Finds models on disk, and reads their names and versions from their paths.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace runnel {

struct ModelFile {
  std::string name;
  int64_t version = 1;
  std::string path;
};

// For NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx. Links are not resolved.
ModelFile ModelFileAt(const std::string& path);

// A file, or the .onnx files that a folder holds in those layouts, sorted by path. Hidden entries,
// such as a Kubernetes volume's `..data`, are passed over. Finding none is an error.
absl::StatusOr<std::vector<ModelFile>> FindModelFiles(const std::string& path);

}  // namespace runnel
