// The memory that a call works in, which later calls reuse.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "pipeline/on_update.h"
#include "pipeline/stream_batch.h"
#include "python/encoded_chunks.h"

namespace runnel::python {

class LocalStream;

struct Workspace {
  // One of each for each stream of the call.
  std::vector<LocalStream*> streams;
  EncodedChunks encoded;
  std::vector<StreamChunk> chunks;
  std::vector<std::optional<OnUpdate>> updates;
  std::vector<std::mutex*> mutexes;

  StreamBatch batch;
};

// Guarded by the GIL. A thread cannot simply own one workspace, since a finalizer may start another
// call while results are being made.
class Workspaces {
 public:
  struct GiveBack {
    Workspaces* owner = nullptr;

    void operator()(Workspace* workspace) const {
      workspace->streams.clear();
      workspace->encoded.Clear();
      owner->spare_.emplace_back(workspace);
    }
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  Workspaces() = default;
  Workspaces(const Workspaces&) = delete;
  Workspaces& operator=(const Workspaces&) = delete;

  Lease Take() {
    if (spare_.empty()) spare_.push_back(std::make_unique<Workspace>());
    Lease lease(spare_.back().release(), GiveBack{this});
    spare_.pop_back();
    return lease;
  }
  void Clear() { spare_.clear(); }

 private:
  std::vector<std::unique_ptr<Workspace>> spare_;
};

}  // namespace runnel::python
