#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace runnel {

// A new, empty folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string Path(const std::string& name = "") const { return path_ / name; }
  // Makes the folders above it too. Returns its path.
  std::string Write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

std::string FileContents(const std::string& path);

}  // namespace runnel
