#include <unistd.h>

#include <utility>

#include "cli/outputs/sink.h"

namespace runnel {
namespace {

class FolderSink final : public Sink {
 public:
  FolderSink(std::string folder, Sinks files)
      : folder_(std::move(folder)), files_(std::move(files)) {}

  ~FolderSink() override {
    // Their drafts go first. A folder that holds anything else stays.
    files_.clear();
    if (!finished_) rmdir(folder_.c_str());
  }

  absl::Status Write(const ChunkResult& result) override {
    for (const auto& file : files_) {
      if (absl::Status status = file->Write(result); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    for (const auto& file : files_) {
      if (absl::Status status = file->Finish(); !status.ok()) return status;
    }
    finished_ = true;
    return absl::OkStatus();
  }

 private:
  const std::string folder_;
  Sinks files_;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Sink> NewFolderSink(std::string folder, Sinks files) {
  return std::make_unique<FolderSink>(std::move(folder), std::move(files));
}

}  // namespace runnel
