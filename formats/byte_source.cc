#include "formats/byte_source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace runnel {
namespace {

// Less than any header, so that waiting for it delays no sample.
constexpr size_t kHeadBytes = 32;

}  // namespace

absl::StatusOr<std::shared_ptr<ByteSource>> ByteSource::Open(const std::string& path) {
  if (path == "-")
    return std::shared_ptr<ByteSource>(new ByteSource("standard input", STDIN_FILENO));
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot read " + path);
  return std::shared_ptr<ByteSource>(new ByteSource(path, descriptor));
}

absl::StatusOr<std::shared_ptr<ByteSource>> ByteSource::InMemory(std::string name) {
  const int descriptor = memfd_create("runnel", MFD_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot hold " + name);
  return std::shared_ptr<ByteSource>(new ByteSource(std::move(name), descriptor));
}

absl::Status ByteSource::Append(std::string_view bytes) const {
  struct stat file = {};
  if (fstat(descriptor_, &file) == 0 &&
      pwrite(descriptor_, bytes.data(), bytes.size(), file.st_size) == std::ssize(bytes)) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError("there is no memory to hold " + name_);
}

std::string ByteSource::BytesAt(int64_t offset, size_t most) const {
  std::string bytes(most, '\0');
  bytes.resize(std::max<int64_t>(pread(descriptor_, bytes.data(), most, offset), 0));
  return bytes;
}

ByteSource::ByteSource(std::string name, int descriptor)
    : name_(std::move(name)),
      descriptor_(descriptor),
      seekable_(lseek(descriptor, 0, SEEK_CUR) >= 0) {}

ByteSource::~ByteSource() {
  if (descriptor_ != STDIN_FILENO) close(descriptor_);
}

std::optional<unsigned char> ByteSource::Peek() const {
  unsigned char byte = 0;
  // Some languages give a child a socket where a shell gives it a pipe.
  if (recv(descriptor_, &byte, 1, MSG_PEEK) == 1) return byte;
  std::array<int, 2> copy = {};
  if (pipe2(copy.data(), O_CLOEXEC) != 0) return std::nullopt;
  const bool found = tee(descriptor_, copy[1], 1, 0) == 1 && read(copy[0], &byte, 1) == 1;
  for (const int end : copy) close(end);
  return found ? std::optional(byte) : std::nullopt;
}

int64_t ByteSource::Read(std::span<char> out) {
  while (head_.size() < kHeadBytes) {
    char byte = 0;
    if (read(descriptor_, &byte, 1) != 1) break;
    head_ += byte;
  }
  const int64_t count = position_ < std::ssize(head_)
                            ? static_cast<int64_t>(head_.copy(out.data(), out.size(), position_))
                            : std::max<int64_t>(read(descriptor_, out.data(), out.size()), 0);
  position_ += count;
  return count;
}

bool ByteSource::Seek(int64_t position) {
  const bool within_head = position >= 0 && std::max(position, position_) <= std::ssize(head_);
  if (within_head) position_ = position;
  return position == position_;
}

}  // namespace runnel
