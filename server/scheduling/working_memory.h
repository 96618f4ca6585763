// The memory that a request needs from its first turn until its answer has been written.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "engine/model.h"
#include "server/memory/budget.h"
#include "server/scheduling/stream.h"

namespace runnel {

RunMemory RunMemoryOf(const ModelInfo& info, const ChunkPlan& plan);

// For the stream's request: its samples, a reset's new state, and a checkpoint if one is due.
int64_t BytesBesideRun(const Stream& stream);
// That, and the outputs and the state of its task, which has its plan.
int64_t BytesForChunk(const Stream& stream, int64_t most_result_bytes);

// Brings the stream's working charge up to `bytes`, if there is room.
bool PromiseWorkingMemory(Stream& stream, int64_t bytes, const MemoryBudget& budget);
absl::Status NoMemoryToRun(MemoryBudget& budget, int64_t bytes);

// A Runner that is charged for the memory that it keeps, and that keeps no more than `kept_bytes`.
class ChargedRunner {
 public:
  ChargedRunner(std::shared_ptr<MemoryBudget> budget, int64_t kept_bytes)
      : charge_(std::move(budget), MemoryUse::kWorking), kept_bytes_(kept_bytes) {}

  // What one more job in the next run would allocate.
  int64_t GrowthFor(const WorkingMemory& job) const {
    // A buffer that grows is held twice for a moment.
    return (job.for_batch > for_batch_ ? job.for_batch : 0) +
           (for_next_jobs_ + job.for_each_job > for_jobs_ ? 2 * job.for_each_job : 0);
  }
  // Call for each job before Run.
  void Expect(const WorkingMemory& job) {
    for_batch_ = std::max(for_batch_, job.for_batch);
    for_next_jobs_ += job.for_each_job;
  }
  void Run(std::span<Job> jobs);

 private:
  std::optional<Runner> runner_{std::in_place};
  MemoryCharge charge_;
  const int64_t kept_bytes_;
  // The most that any run has needed.
  int64_t for_batch_ = 0;
  int64_t for_jobs_ = 0;
  int64_t for_next_jobs_ = 0;
};

}  // namespace runnel
