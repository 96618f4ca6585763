// Takes ready streams through one run of the engine, and answers them.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <vector>

#include "engine/model.h"
#include "server/streams/dispatcher.h"
#include "server/streams/stream.h"

namespace runnel {

// The working memory of one thread in one lane.
class Batch {
 public:
  Batch(Dispatcher& dispatcher, Lane lane) : dispatcher_(dispatcher), lane_(lane) {}

  // Returns false if no stream was ready.
  bool Run();

 private:
  // Answers what needs no run, and adds a job for what does.
  void Start(const Turn& turn);
  absl::Status BeginChunk(Stream& stream);
  absl::Status AddJob(Stream& stream);
  absl::Status FindPlan(Stream& stream) const;
  Lane LaneFor(const Stream& stream) const;
  void Finish(Stream& stream, const absl::Status& job_status);
  void Reply(Stream& stream, absl::Status status);
  void End(Stream& stream);

  Dispatcher& dispatcher_;
  const Lane lane_;
  Runner runner_;
  std::vector<std::unique_ptr<ChunkTask>> spare_tasks_;

  // Of the current batch.
  std::vector<Turn> turns_;
  std::vector<Job> jobs_;
  std::vector<Stream*> running_;
  int64_t multiply_adds_ = 0;
  Clock::time_point started_;
  Clock::time_point computed_;
  std::vector<int64_t> waits_;
  std::vector<int64_t> latencies_;
  std::vector<StreamListener*> told_;
  std::vector<std::shared_ptr<StreamListener>> released_;
};

}  // namespace runnel
