// Finds models on disk, and reads their names and versions from their paths.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace runnel {

struct ModelSettings;

struct ModelFile {
  std::string name;
  int64_t version = 1;
  std::string path;
  // For a model of a Triton repository: what that says, and a text that differs once it changes.
  std::shared_ptr<const ModelSettings> from_repository;
  std::string repository_stamp;
};

// For NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx; for the same with .pipeline.yaml; and
// for NAME/VERSION/NAME.pipeline.yaml. Links are not resolved.
ModelFile ModelFileAt(const std::string& path);

// A file, or the models that a folder holds in those layouts, sorted by path. Passes over hidden
// entries, such as a Kubernetes volume's `..data`, and the files that its pipelines use. Finding
// none is an error.
//
// A folder with a config.pbtxt is read as Triton reads it. `skipped` gets a line for each model
// that is for another back end.
//
// `for_recipe`, a folder is one model, whose versions are its numbered folders if it has any.
absl::StatusOr<std::vector<ModelFile>> FindModelFiles(const std::string& path,
                                                      bool for_recipe = false,
                                                      std::vector<std::string>* skipped = nullptr);

// Whether a folder's name is all digits.
bool ReadVersion(const std::string& text, int64_t& version);

// A file or, in a folder, the highest version of its one model.
absl::StatusOr<ModelFile> FindOneModel(const std::string& path, bool for_recipe);

// The name of the one model that a folder is for a recipe.
std::string FolderName(const std::string& path);

}  // namespace runnel
