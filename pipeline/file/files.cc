#include "pipeline/file/files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fnmatch.h>

#include <set>

namespace runnel {

std::vector<std::string> FilesMatching(const std::filesystem::path& folder,
                                       const std::string& pattern) {
  std::set<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder / ".", error)) {
    const std::string name = entry.path().filename();
    if (fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD | FNM_PERIOD) == 0) names.insert(name);
  }
  std::vector<std::string> kept;
  for (const std::string& name : names) {
    const std::string plain = absl::StrReplaceAll(name, {{".int8", ""}});
    if (plain == name || !names.contains(plain)) kept.push_back(name);
  }
  return kept;
}

absl::StatusOr<std::filesystem::path> OneFile(const std::filesystem::path& folder,
                                              const std::string& path) {
  const std::filesystem::path whole = folder / path;
  if (std::error_code error; path.find('*') == std::string::npos || exists(whole, error)) {
    return whole;
  }
  const std::vector<std::string> names = FilesMatching(whole.parent_path(), whole.filename());
  if (names.size() == 1) return whole.parent_path() / names.front();
  if (names.empty()) return absl::NotFoundError(absl::StrCat("no file matches ", whole.string()));
  return absl::InvalidArgumentError(
      absl::StrCat(whole.string(), " matches ", absl::StrJoin(names, ", "), "; name one of them"));
}

}  // namespace runnel
