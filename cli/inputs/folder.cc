#include "cli/inputs/folder.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <filesystem>
#include <map>

namespace runnel {

absl::StatusOr<std::vector<FolderEntry>> ListFolder(const std::string& folder) {
  namespace fs = std::filesystem;
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    // A broken link stays, to be reported. Opening a pipe would wait for good.
    std::error_code broken;
    const bool is_file = entry->is_regular_file(broken) || !entry->exists(broken);
    if (is_file && !entry->path().filename().string().starts_with('.')) {
      paths.push_back(entry->path());
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + folder);
  if (paths.empty()) {
    return absl::NotFoundError(folder + " holds no file; folders within it are not searched");
  }
  std::ranges::sort(paths);

  // The results may go to a disk that takes no heed of case.
  const auto key = [](const fs::path& name) { return absl::AsciiStrToLower(name.string()); };
  std::map<std::string, int> claims;
  for (const fs::path& path : paths) {
    ++claims[key(path.stem())];
    if (path.has_extension()) ++claims[key(path.filename())];
  }
  std::vector<FolderEntry> entries;
  entries.reserve(paths.size());
  for (const fs::path& path : paths) {
    entries.push_back({path, claims[key(path.stem())] == 1 ? path.stem() : path.filename()});
  }
  return entries;
}

}  // namespace runnel
