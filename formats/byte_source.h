// An open file or pipe, for decoders that do their own reading.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace runnel {

class ByteSource {
 public:
  // A `path` of "-" is standard input.
  static absl::StatusOr<std::shared_ptr<ByteSource>> Open(const std::string& path);
  // An empty file with no path, to Append to before it is read.
  static absl::StatusOr<std::shared_ptr<ByteSource>> InMemory(std::string name);
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  ~ByteSource();

  // As messages show it.
  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }
  bool seekable() const { return seekable_; }
  // Waits for a pipe's next byte, and leaves it there. Unset at the end.
  std::optional<unsigned char> Peek() const;

  absl::Status Append(std::string_view bytes) const;
  // Of a file. It leaves the place of reading as it is.
  std::string BytesAt(int64_t offset, size_t most) const;

  // A pipe read through these can go back over its first bytes, which is how a format is told.
  // Read waits only for one byte, except among those.
  int64_t Read(std::span<char> out);
  bool Seek(int64_t position);
  int64_t position() const { return position_; }

 private:
  ByteSource(std::string name, int descriptor);

  std::string name_;
  int descriptor_;
  bool seekable_;
  std::string head_;
  int64_t position_ = 0;
};

}  // namespace runnel
