#include "config/model_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <fnmatch.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "config/triton_model.h"
#include "pipeline/recipes.h"
#include "pipeline/settings/text_file.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

// NAME/VERSION/
constexpr int kFolderDepth = 2;

fs::path Whole(const fs::path& path) {
  std::error_code no_working_folder;
  const fs::path whole = fs::absolute(path, no_working_folder).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

bool IsHidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

bool IsOnnx(const fs::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".onnx");
}

// The NAME of NAME.pipeline.yaml.
std::optional<std::string> PipelineName(const fs::path& path) {
  const std::string name = path.filename();
  for (const std::string ending : {".pipeline.yaml", ".pipeline.yml"}) {
    if (absl::EndsWithIgnoreCase(name, ending)) return name.substr(0, name.size() - ending.size());
  }
  return std::nullopt;
}

// Every value in a pipeline's file, read as a path. Loading it reports any mistake.
std::vector<std::string> PathsIn(const std::string& pipeline) {
  // Aliases can make a small file endless.
  constexpr size_t kMostNodes = 100'000;
  std::vector<YAML::Node> nodes;
  try {
    nodes.push_back(YAML::Load(ReadTextFile(pipeline).value_or("")));
  } catch (const YAML::Exception&) {
    return {};
  }
  std::vector<std::string> paths;
  for (size_t i = 0; i < nodes.size() && nodes.size() < kMostNodes; ++i) {
    const YAML::Node node = nodes[i];
    if (node.IsScalar()) paths.push_back(Whole(fs::path(pipeline).parent_path() / node.Scalar()));
    for (const auto& child : node) nodes.push_back(node.IsMap() ? child.second : YAML::Node(child));
  }
  return paths;
}

// A pipeline's part need not load by itself, and its name need not be unique.
void DropPartsOfPipelines(std::vector<ModelFile>& files) {
  std::vector<std::string> used;
  for (const ModelFile& file : files) {
    if (PipelineName(file.path)) std::ranges::move(PathsIn(file.path), std::back_inserter(used));
  }
  std::erase_if(files, [&](const ModelFile& file) {
    const std::string path = Whole(file.path);
    return IsOnnx(path) && std::ranges::any_of(used, [&](const std::string& part) {
             return part == path || fnmatch(part.c_str(), path.c_str(), FNM_PATHNAME) == 0;
           });
  });
}

// A recipe takes several files as their folder, and NAME/model.onnx as that file.
std::string PathForRecipe(const fs::path& folder) {
  std::vector<fs::path> models;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (IsOnnx(entry.path()) && !IsHidden(entry.path())) models.push_back(entry.path());
  }
  const bool alone =
      models.size() == 1 && absl::EqualsIgnoreCase(models[0].stem().string(), "model");
  return alone ? models[0] : folder;
}

std::vector<ModelFile> VersionsForRecipe(const std::string& folder) {
  std::vector<ModelFile> versions;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (int64_t version = 0;
        entry.is_directory() && ReadVersion(entry.path().filename(), version)) {
      versions.push_back({FolderName(folder), version, PathForRecipe(entry.path())});
    }
  }
  if (versions.empty()) return {{.name = FolderName(folder), .path = PathForRecipe(folder)}};
  std::ranges::sort(versions, {}, &ModelFile::path);
  return versions;
}

bool IsTritonModel(const fs::path& folder) {
  std::error_code no_access;
  return fs::exists(folder / kTritonConfigName, no_access);
}

absl::Status AddTritonModel(const fs::path& folder, std::vector<ModelFile>& files,
                            std::vector<std::string>& skipped) {
  const absl::StatusOr<TritonModel> model = ReadTritonModel(folder);
  if (!model.ok()) return model.status();
  files.insert(files.end(), model->versions.begin(), model->versions.end());
  if (!model->skipped.empty()) skipped.push_back(model->skipped);
  return absl::OkStatus();
}

// Triton needs no config.pbtxt for these.
bool IsForOtherBackEnd(const fs::path& path) {
  static const std::set<fs::path> kNames = {"model.plan", "model.savedmodel", "model.graphdef",
                                            "model.pt",   "model.py",         "model.xml"};
  return kNames.contains(path.filename()) && !fs::exists(path.parent_path() / "model.onnx");
}

absl::StatusOr<std::vector<ModelFile>> ModelsInFolder(const fs::path& folder,
                                                      std::vector<std::string>& skipped) {
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  std::vector<ModelFile> files;
  absl::Status status;
  fs::recursive_directory_iterator entry;
  if (IsTritonModel(folder)) {
    status = AddTritonModel(folder, files, skipped);
  } else {
    entry = fs::recursive_directory_iterator(folder, kOptions);
  }
  for (; entry != fs::end(entry); ++entry) {
    const fs::path path = entry->path();
    bool descends = false;
    if (IsHidden(path)) {
      // Passed over.
    } else if (entry.depth() == kFolderDepth && IsForOtherBackEnd(path)) {
      skipped.push_back(absl::StrCat("skipped ", path.string(), ", which is not an ONNX model"));
    } else if (!entry->is_directory()) {
      if (IsOnnx(path) || PipelineName(path)) files.push_back(ModelFileAt(path));
    } else if (path.filename() == "model.onnx") {
      // It holds the file of that name, and its external data.
      files.emplace_back(ModelFileAt(path)).path = path / "model.onnx";
    } else if (entry.depth() < kFolderDepth && IsTritonModel(path)) {
      status.Update(AddTritonModel(path, files, skipped));
    } else {
      descends = entry.depth() < kFolderDepth;
    }
    if (!descends) entry.disable_recursion_pending();
  }
  if (!status.ok()) return status;
  DropPartsOfPipelines(files);
  std::ranges::sort(files, {}, &ModelFile::path);
  return files;
}

}  // namespace

bool ReadVersion(const std::string& text, int64_t& version) {
  return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &version);
}

ModelFile ModelFileAt(const std::string& path) {
  const fs::path whole = Whole(path);
  const std::optional<std::string> pipeline = PipelineName(whole);
  ModelFile file{.name = pipeline.value_or(whole.stem()), .path = path};
  fs::path folder = whole.parent_path();
  const bool nameless = absl::EqualsIgnoreCase(file.name, "model") && (pipeline || IsOnnx(whole));
  if (!nameless && pipeline != folder.parent_path().filename().string()) return file;

  if (int64_t version = 0; ReadVersion(folder.filename(), version)) {
    file.version = version;
    folder = folder.parent_path();
  }
  if (nameless && folder.has_filename()) file.name = folder.filename();
  return file;
}

std::string FolderName(const std::string& path) { return Whole(path).filename(); }

absl::StatusOr<std::vector<ModelFile>> FindModelFiles(const std::string& path, bool for_recipe,
                                                      std::vector<std::string>* skipped) {
  try {
    if (!fs::exists(path)) return absl::NotFoundError(path + ": no such file or folder");
    if (!fs::is_directory(path)) return std::vector{ModelFileAt(path)};
    if (for_recipe) return VersionsForRecipe(path);
    std::vector<std::string> unheard;
    auto files = ModelsInFolder(path, skipped != nullptr ? *skipped : unheard);
    if (!files.ok() || !files->empty()) return files;
    return absl::NotFoundError(
        absl::StrCat(path,
                     ": found no model; expected NAME.onnx, NAME.pipeline.yaml, NAME/model.onnx or "
                     "NAME/VERSION/model.onnx"));
  } catch (const fs::filesystem_error& error) {
    return absl::NotFoundError(absl::StrCat(path, ": ", error.code().message()));
  }
}

absl::StatusOr<ModelFile> FindOneModel(const std::string& path, bool for_recipe) {
  if (std::error_code error; !fs::is_directory(path, error)) return ModelFileAt(path);
  const absl::StatusOr<std::vector<ModelFile>> files = FindModelFiles(path, for_recipe);
  if (!files.ok()) return files.status();
  ModelFile highest = files->front();
  for (const ModelFile& file : *files) {
    if (file.name != highest.name) {
      return absl::InvalidArgumentError(path + " holds several models; name one of their files" +
                                        RecipeAdvice(path));
    }
    if (file.version > highest.version) highest = file;
  }
  return highest;
}

}  // namespace runnel
