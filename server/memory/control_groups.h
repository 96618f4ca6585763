// Where the kernel keeps the limits that a container sets on the process.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace runnel {

// The folders of the process's control group and of those above it, in either version of control
// groups. Some may not exist. `root` is "/".
std::vector<std::filesystem::path> ControlGroups(const std::filesystem::path& root,
                                                 const std::string& controller);

}  // namespace runnel
