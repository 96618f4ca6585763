// One chunk on its way through the engine.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <span>
#include <vector>

#include "engine/model.h"
#include "pipeline/chunk.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

// A chunk is one run of the model or, when framed, one for each window. The stream's memory changes
// only if all of them succeed. Reused from chunk to chunk, so that a steady run allocates nothing.
//
//   Begin; then, if count() > 0, Reserve and { NextJob, run it, Advance } until done(); Commit.
class ChunkTask {
 public:
  // Checks the chunk and cuts its windows. The arguments must last until Commit.
  absl::Status Begin(const ServedModel& model, StreamMemory& memory, const Chunk& chunk);
  int64_t count() const { return count_; }
  uint64_t position() const { return position_; }
  bool done() const { return finished_ == count_; }
  // Those of the next run.
  std::span<const TensorView> inputs() const { return inputs_; }

  // Makes room for the outputs of `plan`, which fits inputs() and must outlast them.
  absl::Status Reserve(const ChunkPlan& plan, int64_t max_bytes);
  // Whether Reserve makes a copy of the stream's state.
  bool copies_state() const { return count_ > 1 || !memory_->overlaps.empty(); }
  bool reserved() const { return plan_ != nullptr; }
  Job NextJob();
  void Advance();

  absl::Status Commit();
  std::span<const TensorView> outputs() const { return outputs_; }

  // What its buffers have grown to.
  int64_t bytes() const;

 private:
  struct Samples {
    // What the stream had, and then the chunk's piece.
    std::vector<float> values;
    // One window, where the model takes another order or type than `values` has.
    std::vector<float> reordered;
    std::vector<std::byte> converted;
  };
  struct Output {
    Shape shape;
    size_t bytes_each = 0;
    // Only grows.
    std::vector<std::byte> bytes;
  };
  struct Overlap {
    std::vector<float> block;
    std::vector<float> sums;
  };

  absl::Status DecodeInput(size_t input, Encoding encoding);
  absl::Status GatherSamples(const Chunk& chunk);
  void CutWindow();

  const ServedModel* model_ = nullptr;
  StreamMemory* memory_ = nullptr;
  const ChunkPlan* plan_ = nullptr;
  uint64_t position_ = 0;
  int64_t count_ = 0;
  // What the position moves by.
  int64_t advance_ = 0;
  int64_t finished_ = 0;

  std::vector<const TensorView*> given_;
  std::vector<TensorView> inputs_;
  std::vector<Samples> samples_;
  // By input, for those that are not framed and came as PCM or G.711.
  std::vector<Samples> decoded_;
  // The stream's own state, or `state_copy_` when a failure could follow a run that succeeded.
  StreamState* state_ = nullptr;
  StreamState state_copy_;
  std::vector<Output> buffers_;
  std::vector<Overlap> overlaps_;
  std::vector<TensorView> outputs_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  std::vector<int64_t> lengths_;
};

}  // namespace runnel
