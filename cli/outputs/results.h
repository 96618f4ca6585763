// Takes the answers of all streams, and passes each chunk's or window's result to the sinks.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "cli/outputs/sink.h"

namespace runnel {

// Zero unless each of the model's answers holds several results, one for each window.
int64_t HopOf(const ModelDescription& model);

// Each stream's answers come in order. Different streams' may come from different threads.
class Results {
 public:
  explicit Results(int64_t streams) : counts_(streams) {}

  // Comes before the first answer.
  void Begin(const ModelDescription& model, Sinks sinks);

  // The arguments are those of client::Result.
  void Add(int64_t stream, int64_t count, int64_t position, std::span<const TensorView> outputs,
           Provenance provenance = {});
  // The stream's next chunk failed.
  void AddFailure(int64_t stream, const absl::Status& error);
  // Keeps the first error.
  void Fail(const absl::Status& error);
  bool failed() const { return failed_; }

  // Returns the first error, or else completes the sinks.
  absl::Status Finish();

 private:
  struct Counts {
    int64_t answers = 0;
    int64_t results = 0;
  };

  void Write(int64_t stream, int64_t position, std::span<const TensorView> outputs,
             const Provenance& provenance);

  int64_t hop_ = 0;
  std::vector<Counts> counts_;
  Sinks sinks_;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  absl::Status error_;
};

}  // namespace runnel
