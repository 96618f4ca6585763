#include "server/memory/control_groups.h"

#include <absl/strings/str_split.h>

#include <fstream>
#include <set>

namespace runnel {

std::vector<std::filesystem::path> ControlGroups(const std::filesystem::path& root,
                                                 const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::set<std::string> controllers = absl::StrSplit(fields[1], ',', absl::SkipEmpty());
    if (!controllers.empty() && !controllers.contains(controller)) continue;
    const auto mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller);
    for (auto path = std::filesystem::path(fields[2]).relative_path();; path = path.parent_path()) {
      folders.push_back(mount / path);
      if (path.empty()) break;
    }
  }
  return folders;
}

}  // namespace runnel
