#include "config/model_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <filesystem>

namespace runnel {
namespace {

namespace fs = std::filesystem;

// NAME/VERSION/
constexpr int kFolderDepth = 2;

bool ReadVersion(const std::string& text, int64_t& version) {
  return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &version);
}

std::vector<ModelFile> ModelsInFolder(const fs::path& folder) {
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  std::vector<ModelFile> files;
  for (fs::recursive_directory_iterator entry(folder, kOptions), end; entry != end; ++entry) {
    const fs::path& path = entry->path();
    const bool hidden = path.filename().string().starts_with('.');
    if (hidden || entry.depth() == kFolderDepth) entry.disable_recursion_pending();
    if (!hidden && absl::EqualsIgnoreCase(path.extension().string(), ".onnx") &&
        !entry->is_directory()) {
      files.push_back(ModelFileAt(path));
    }
  }
  std::ranges::sort(files, {}, &ModelFile::path);
  return files;
}

}  // namespace

ModelFile ModelFileAt(const std::string& path) {
  std::error_code no_working_folder;
  const fs::path whole = fs::absolute(path, no_working_folder).lexically_normal();
  ModelFile file{.name = whole.stem(), .path = path};
  if (!absl::EqualsIgnoreCase(whole.filename().string(), "model.onnx")) return file;

  fs::path folder = whole.parent_path();
  if (int64_t version = 0; ReadVersion(folder.filename(), version)) {
    file.version = version;
    folder = folder.parent_path();
  }
  if (folder.has_filename()) file.name = folder.filename();
  return file;
}

absl::StatusOr<std::vector<ModelFile>> FindModelFiles(const std::string& path) {
  try {
    if (!fs::exists(path)) return absl::NotFoundError(path + ": no such file or folder");
    if (!fs::is_directory(path)) return std::vector{ModelFileAt(path)};
    std::vector<ModelFile> files = ModelsInFolder(path);
    if (!files.empty()) return files;
    return absl::NotFoundError(absl::StrCat(
        path, ": found no model; expected NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx"));
  } catch (const fs::filesystem_error& error) {
    return absl::NotFoundError(absl::StrCat(path, ": ", error.code().message()));
  }
}

}  // namespace runnel
