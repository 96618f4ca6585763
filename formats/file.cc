#include "formats/file.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

namespace runnel {
namespace {

constexpr char kDescriptors[] = "/proc/self/fd/";

std::string DraftOf(const std::string& path) { return absl::StrCat(path, ".", getpid(), ".part"); }

}  // namespace

absl::Status About(const std::string& context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

absl::StatusOr<Array> MapFile(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot read " + path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return absl::InvalidArgumentError(path + " is not a regular file");
  }
  const size_t size = facts.st_size;
  if (size == 0) return absl::InvalidArgumentError(path + " is empty");
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot read " + path);
  return Array{DataType::kUint8,
               {facts.st_size},
               {static_cast<const std::byte*>(start), size},
               std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

absl::StatusOr<std::unique_ptr<NewFile>> NewFile::Create(const std::string& path) {
  // A file with no name goes with the process, even one that is killed. Not every file system has
  // them, and naming one needs /proc.
  const std::filesystem::path folder = std::filesystem::path(path).remove_filename() / ".";
  int descriptor = access(kDescriptors, X_OK) == 0
                       ? open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)
                       : -1;
  const bool named = descriptor < 0;
  if (named) descriptor = open(DraftOf(path).c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot write " + path);
  return std::unique_ptr<NewFile>(new NewFile(path, descriptor, named));
}

NewFile::NewFile(std::string path, int descriptor, bool named)
    : path_(std::move(path)), descriptor_(descriptor), named_(named) {}

NewFile::~NewFile() {
  close(descriptor_);
  unlink(DraftOf(path_).c_str());
}

void NewFile::Reserve(int64_t size) const { fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, size); }

absl::Status NewFile::WriteAt(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0) return absl::ErrnoToStatus(errno, "cannot write " + path_);
    bytes.remove_prefix(written);
    offset += written;
  }
  return absl::OkStatus();
}

absl::Status NewFile::Commit() const {
  const std::string draft = DraftOf(path_);
  if (!named_ && linkat(AT_FDCWD, absl::StrCat(kDescriptors, descriptor_).c_str(), AT_FDCWD,
                        draft.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write " + path_);
  }
  // Renaming over a file makes ext4 write the new one out first, which takes longer than the run.
  unlink(path_.c_str());
  if (std::rename(draft.c_str(), path_.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write " + path_);
  }
  return absl::OkStatus();
}

}  // namespace runnel
