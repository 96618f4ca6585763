// One chunk of one stream on its way through a graph of stages.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/model.h"
#include "pipeline/stages/stage.h"
#include "pipeline/stream_memory.h"

namespace runnel {

// The items that the slice in hand has brought.
struct Signal {
  const std::byte* data = nullptr;
  // In bytes. Less than an item where windows overlap, and zero where one item holds for all.
  int64_t stride = 0;
  int64_t count = 0;
  // How many came before these.
  int64_t first = 0;

  const std::byte* item(int64_t i) const { return data + i * stride; }
  const float* floats(int64_t i) const { return reinterpret_cast<const float*>(item(i)); }
};

// A chunk goes through in slices, so that what lies between stages stays small. Stages change only
// copies of the stream's memory, which are made when first needed. Reused from chunk to chunk.
//
//   Begin; for each slice { set the inputs, StartSlice, Run until no jobs are asked for }; Commit.
class Flow {
 public:
  struct Tensors {
    std::span<const void*> inputs;
    std::span<void*> outputs;
  };

  // `plan` is for a stage that has none of its own.
  void Begin(const StageGraph& graph, StreamMemory& memory, const ChunkPlan* plan, bool timed);
  // Lets a model change the stream's own state. Only if its one job is all that can fail.
  void UseStateInPlace() { in_place_ = true; }
  // Whether no other stream shares its runs. A model with state then asks for many jobs at once.
  bool alone() const { return alone_; }
  void set_alone(bool alone) { alone_ = alone; }
  // With `closes`, no more input comes, and every stage gives what it holds.
  void StartSlice(bool closes);
  // Goes on until a stage asks for jobs, or the slice is through.
  absl::Status Run();
  int64_t job_count() const { return job_count_; }
  const ChunkPlan& job_plan() const { return *job_plan_; }
  // Index in StageGraph::described.
  size_t stage_in_hand() const { return graph_->nodes[node_].described; }
  void AddJobs(std::vector<Job>& jobs);
  void AddJobTime(std::chrono::nanoseconds time);
  absl::Status Commit();

  // By StageGraph::described, if timed.
  std::span<const std::chrono::nanoseconds> times() const { return times_; }
  int64_t bytes() const;

  // For stages.

  Signal& signal(SignalId id) { return signals_[id]; }
  // Adds room for `count` items to the signal, which may move those that it has.
  std::byte* Emit(SignalId id, int64_t count, int64_t item_bytes);
  float* EmitFloats(SignalId id, int64_t count, int64_t width);
  // Adds the items of `from` to a buffer, which is returned.
  std::vector<float>& Hold(size_t buffer, const Signal& from, int64_t width);
  // The floats in a buffer.
  int64_t held(size_t buffer) const {
    return std::ssize(buffers_[buffer].made ? buffers_[buffer].values : memory_->samples[buffer]);
  }
  // Takes floats off the front of a buffer once the slice is through, since signals point there.
  void Release(size_t buffer, int64_t floats) { released_[buffer] = floats; }
  std::vector<float>& overlap(size_t index);
  StreamState& state(size_t block);
  // The job's tensors are to be set before the next is asked for. One turn's jobs share a plan.
  Tensors Ask(const ChunkPlan& plan, size_t inputs, size_t outputs, StreamState* state);

  const ChunkPlan* plan() const { return plan_; }
  bool closes() const { return closes_; }
  // Samples of input, up to the end of this slice.
  int64_t samples_taken() const { return signals_[0].first + signals_[0].count; }

  // A stage's own notes between its turns. The numbers are zero when it begins a slice.
  struct Notes {
    int64_t next = 0;
    int64_t asked = 0;
    std::vector<float> floats;
    std::vector<std::byte> bytes;
  };
  Notes& notes() { return notes_; }

 private:
  struct Copy {
    std::vector<float> values;
    bool made = false;
  };

  static std::vector<float>& Copied(Copy& copy, std::span<const float> original);
  void EndSlice();

  const StageGraph* graph_ = nullptr;
  StreamMemory* memory_ = nullptr;
  const ChunkPlan* plan_ = nullptr;
  bool in_place_ = false;
  bool alone_ = false;
  bool closes_ = false;
  size_t node_ = 0;
  Notes notes_;

  Counts counts_;
  std::vector<Signal> signals_;
  // By signal. Only grows.
  std::vector<std::vector<std::byte>> storage_;
  std::vector<Copy> buffers_;
  std::vector<int64_t> released_;
  std::vector<Copy> overlaps_;
  std::vector<Copy> blocks_;

  const ChunkPlan* job_plan_ = nullptr;
  StreamState* job_state_ = nullptr;
  int64_t job_count_ = 0;
  std::vector<const void*> job_inputs_;
  std::vector<void*> job_outputs_;
  std::vector<std::chrono::nanoseconds> times_;
};

}  // namespace runnel
