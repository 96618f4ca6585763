// Sends a recording to a service, all of its streams at once.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cli/common/progress.h"
#include "cli/inputs/recording.h"
#include "cli/outputs/results.h"
#include "client/cpp/client.h"

namespace runnel {

class RemoteRun {
 public:
  // Sends `rate` chunks a second for each stream, or flat out if that is zero.
  RemoteRun(const client::Client& client, const Recording& recording, double rate)
      : client_(client), recording_(recording), rate_(rate) {}

  // Given a seed, stream `i` has that plus `i`.
  absl::Status Open(client::StreamOptions options);
  // For files, which have one layout. Leaves in `model` only the outputs that every stream has, and
  // from then on gives Results just those. Names the others on standard error.
  absl::Status FixOutputs(ModelDescription& model);
  // Stops at the first error, which `results` keeps. Counts chunks in `progress`.
  void Run(Results& results, Progress& progress);

 private:
  // Where a stream's model has the fixed outputs.
  struct Places {
    std::shared_ptr<const ModelDescription> model;
    std::vector<size_t> outputs;
  };

  void Send(Results& results);
  void Record(int64_t stream, const absl::StatusOr<client::Result>& answer, Results& results);

  const client::Client& client_;
  const Recording& recording_;
  const double rate_;
  std::optional<ModelDescription> fixed_;
  std::vector<Places> places_;
  // Null until Run. A stream that ends before that says why when it is sent to.
  std::atomic<Results*> results_ = nullptr;
  Progress* progress_ = nullptr;
  // Last, so that their callbacks end before the rest goes.
  std::vector<client::Stream> streams_;
};

}  // namespace runnel
