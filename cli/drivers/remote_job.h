// The streams of one recording, open on a service.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cli/drivers/jobs.h"
#include "client/cpp/client.h"

namespace runnel {

// Stops at the first error, which the job's results keep.
class RemoteJob {
 public:
  RemoteJob(Jobs& jobs, std::shared_ptr<FileJob> job) : jobs_(jobs), job_(std::move(job)) {}

  // Given a seed, stream `i` has that plus `i`. Files have one layout, so `to_files` they get only
  // the outputs that every stream has now; the others are named on standard error.
  absl::Status Open(const client::Client& client, client::StreamOptions options, bool to_files);
  // Reads the next chunk of each stream. Returns false, and starts to close them, at the end.
  bool Read();
  // Sends what was read.
  void Send();
  // Waits for the last results.
  void Close();

 private:
  // Where a stream's model has the fixed outputs.
  struct Places {
    std::shared_ptr<const ModelDescription> model;
    std::vector<size_t> outputs;
  };

  absl::Status FixOutputs();
  const client::Inputs& Gather(int64_t stream, bool with_framed);
  void Record(int64_t stream, const absl::StatusOr<client::Result>& answer);

  Jobs& jobs_;
  const std::shared_ptr<FileJob> job_;
  std::optional<ModelDescription> fixed_;
  std::vector<Places> places_;
  int64_t next_chunk_ = 0;
  std::vector<Slice> slices_;
  client::Inputs inputs_;
  // A stream that ends before this is set says why when it is sent to.
  std::atomic<bool> begun_ = false;
  // Last, so that their callbacks end before the rest goes.
  std::vector<client::Stream> streams_;
};

}  // namespace runnel
