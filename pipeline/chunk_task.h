// One chunk on its way through the engine.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/model.h"
#include "pipeline/chunk.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

class StagedRun;

// A chunk is one run of the model or, through stages, any number of runs. The stream's memory
// changes only if all of them succeed. Reused from chunk to chunk, so that a steady run allocates
// nothing.
//
//   Begin; unless done(), Reserve; { AddJobs, run them, Advance } until done(); Commit.
class ChunkTask {
 public:
  ChunkTask();
  ChunkTask(ChunkTask&&) noexcept;
  ChunkTask& operator=(ChunkTask&&) noexcept;
  ~ChunkTask();

  // Checks the chunk and reads its samples. The model, the memory and the chunk's tensors must last
  // until Commit.
  absl::Status Begin(const ServedModel& model, StreamMemory& memory, const Chunk& chunk);
  int64_t count() const { return count_; }
  uint64_t position() const { return position_; }
  bool done() const { return done_; }
  // To find the plan by. Not for a pipeline, which has its own.
  std::span<const TensorView> inputs() const { return inputs_; }

  // `plan` fits inputs() and must outlast the outputs; null for a pipeline. With `timed`, a
  // pipeline notes the time that each stage takes.
  absl::Status Reserve(const ChunkPlan* plan, int64_t max_bytes, bool timed = false);
  // Comes before Reserve. A task that shares its runs with no other asks for more jobs at once.
  void set_alone(bool alone) { alone_ = alone; }
  bool reserved() const { return reserved_; }
  // About what the results will take, given what those of one run of the plan do.
  int64_t ResultBytes(int64_t bytes_of_run) const;
  // Whether the run needs a copy of the stream's state.
  bool copies_state() const;

  // The next jobs, which share a plan, and go to the Runner in this order.
  int64_t job_count() const;
  const ChunkPlan& job_plan() const;
  void AddJobs(std::vector<Job>& jobs);
  // Once those have run, in `time`.
  absl::Status Advance(std::span<const Job> jobs, std::chrono::nanoseconds time);

  absl::Status Commit();
  std::span<const TensorView> outputs() const { return outputs_; }
  // By ModelDescription::stages. Empty unless timed.
  std::span<const std::chrono::nanoseconds> stage_times() const;

  // What its buffers have grown to.
  int64_t bytes() const;

 private:
  struct Decoded {
    std::vector<float> values;
    // Where the model takes another type.
    std::vector<std::byte> converted;
  };
  struct Output {
    Shape shape;
    // Only grows.
    std::vector<std::byte> bytes;
  };

  absl::Status DecodeInput(size_t input, Encoding encoding);
  bool is_staged() const { return model_->stages != nullptr; }
  absl::Status RunStages();

  const ServedModel* model_ = nullptr;
  StreamMemory* memory_ = nullptr;
  const ChunkPlan* plan_ = nullptr;
  uint64_t position_ = 0;
  int64_t count_ = 0;
  bool pads_ = false;
  bool alone_ = false;
  bool reserved_ = false;
  bool done_ = false;

  std::vector<const TensorView*> given_;
  std::vector<TensorView> inputs_;
  // By input, for those that are not framed and came as PCM or G.711.
  std::vector<Decoded> decoded_;
  std::vector<TensorView> outputs_;
  // Made for the first model that has stages.
  std::unique_ptr<StagedRun> staged_;
  // For a model that has none.
  std::vector<Output> buffers_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  std::vector<int64_t> lengths_;
};

// The jobs of one run, on their way back to the tasks that added them.
class FinishedJobs {
 public:
  // The run's `time`, if it was measured, is shared among the jobs by their multiply-adds.
  FinishedJobs(std::span<const Job> jobs, std::chrono::nanoseconds time);

  // Call for each task, in the order in which they added their jobs.
  absl::Status Advance(ChunkTask& task);

 private:
  std::span<const Job> rest_;
  double nanoseconds_for_work_ = 0;
};

}  // namespace runnel
