// Takes ready streams through one run of the engine, and answers them.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <span>
#include <vector>

#include "engine/model.h"
#include "server/scheduling/dispatcher.h"
#include "server/scheduling/stream.h"
#include "server/scheduling/working_memory.h"

namespace runnel {

// The working memory of one thread in one lane.
class Batch {
 public:
  Batch(Dispatcher& dispatcher, Lane lane);

  // Returns false if no stream was ready.
  bool Run();

 private:
  // Answers what needs no run, and adds a job for what does.
  void Start(const Turn& turn);
  void Advance(Stream& stream);
  // Whether the stream has `bytes` of working memory. If not, it now waits, or has been answered.
  bool Afford(Stream& stream, int64_t bytes);
  void AccessState(Stream& stream);
  absl::Status BeginChunk(Stream& stream);
  absl::Status AddJobs(Stream& stream);
  // Whether its next jobs belong in this batch. Sets its lane.
  bool Admits(Stream& stream) const;
  absl::Status FindPlan(Stream& stream);
  Lane LaneFor(const Stream& stream) const;
  void FinishJobs();
  void Reply(Stream& stream, absl::Status status, std::span<const NamedTensor> state = {});
  void End(Stream& stream);

  Dispatcher& dispatcher_;
  const Lane lane_;
  MemoryBudget& budget_;
  // The most that it keeps between batches in its runner, and again in its tasks.
  const int64_t kept_bytes_;
  ChargedRunner runner_;
  std::vector<std::unique_ptr<ChunkTask>> spare_tasks_;
  int64_t spare_bytes_ = 0;

  // Of the current batch.
  std::vector<Turn> turns_;
  std::vector<Job> jobs_;
  std::vector<Stream*> running_;
  int64_t multiply_adds_ = 0;
  Clock::time_point started_;
  // Set only for a pipeline.
  Clock::time_point computing_;
  Clock::time_point computed_;
  std::vector<int64_t> waits_;
  std::vector<int64_t> latencies_;
  std::vector<StreamListener*> told_;
  // Answered streams that have working memory to give back.
  std::vector<Stream*> spent_;
  std::vector<std::shared_ptr<StreamListener>> released_;
};

}  // namespace runnel
