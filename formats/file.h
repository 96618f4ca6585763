// Files of the operating system, with errors that name them.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "formats/array.h"

namespace runnel {

// Puts "`context`: " in front of an error's message.
absl::Status About(const std::string& context, const absl::Status& status);

// The file's bytes, as an array of uint8. Nothing is copied.
absl::StatusOr<Array> MapFile(const std::string& path);

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A file that takes its name only once it is complete. So a failed run leaves the last results as
// they were, and an output may replace the input that it came from.
class NewFile {
 public:
  static absl::StatusOr<std::unique_ptr<NewFile>> Create(const std::string& path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  // Removes the file unless it was committed.
  ~NewFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  // A hint that the file will be this long, which makes writing it faster.
  void Reserve(int64_t size) const;
  // Safe from several threads at once.
  absl::Status WriteAt(int64_t offset, std::string_view bytes) const;
  absl::Status Commit() const;

 private:
  NewFile(std::string path, int descriptor, bool named);

  std::string path_;
  int descriptor_;
  // Whether the unfinished file has a name.
  bool named_;
};

}  // namespace runnel
