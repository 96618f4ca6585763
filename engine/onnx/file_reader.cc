#include "engine/onnx/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <tuple>
#include <utility>

#include "engine/error.h"

namespace runnel {
namespace {

class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, std::string name)
      : name_(std::move(name)), fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (fd_ < 0) Fail();
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(fd_); }

  struct stat Status() const {
    struct stat status {};
    if (fstat(fd_, &status) != 0) Fail();
    return status;
  }

  // False if the file ends first.
  bool Read(int64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
      const ssize_t count = pread(fd_, out.data(), out.size(), offset);
      if (count == 0) return false;
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) Fail();
      offset += count;
      out = out.subspan(count);
    }
    return true;
  }

 private:
  [[noreturn]] void Fail() const {
    Refuse("cannot read ", name_, ": ", std::generic_category().message(errno));
  }

  std::string name_;
  int fd_;
};

auto VersionOf(const struct stat& status) {
  return std::tuple(status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

FileReader OpenFile(const std::filesystem::path& path, const std::string& name, bool kept_open) {
  auto kept = std::make_shared<const Descriptor>(path, name);
  const struct stat status = kept->Status();
  if (!kept_open) kept.reset();
  const auto read = [=, version = VersionOf(status)](int64_t offset, std::span<std::byte> out) {
    const auto file = kept ? kept : std::make_shared<const Descriptor>(path, name);
    if (!file->Read(offset, out) || VersionOf(file->Status()) != version) {
      Refuse(name, " changed while the model was loading; load it again");
    }
  };
  return {status.st_size, read};
}

FileReader InMemory(std::string bytes) {
  const int64_t size = std::ssize(bytes);
  return {size, ReaderOf(std::move(bytes))};
}

OffsetReader From(OffsetReader read, int64_t offset) {
  return [read = std::move(read), offset](int64_t at, std::span<std::byte> out) {
    read(offset + at, out);
  };
}

}  // namespace runnel
