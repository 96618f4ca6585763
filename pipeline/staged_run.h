// Feeds one chunk to a model's stages a slice at a time, and gathers its results.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/audio/conversion.h"
#include "pipeline/chunk.h"
#include "pipeline/served_model.h"
#include "pipeline/stages/flow.h"
#include "pipeline/stream_memory.h"

namespace runnel {

// The part of a ChunkTask that is for a pipeline, framing or overlap-add. Used in the same order.
class StagedRun {
 public:
  // `given` is by input.
  absl::Status Begin(const ServedModel& model, StreamMemory& memory, const Chunk& chunk,
                     std::span<const TensorView* const> given);
  // The windows that the chunk completes; 1 for a pipeline.
  int64_t count() const { return count_; }
  // Of a window's type and shape.
  TensorView ExampleWindow(const FramedInput& framed);
  int64_t PipelineResultBytes() const;
  bool copies_state() const;

  // `inputs` that are not framed hold for each window.
  absl::Status Start(const ChunkPlan* plan, std::span<const TensorView> inputs, int64_t max_bytes,
                     bool timed);
  // Until the flow has jobs, or the chunk is through.
  absl::Status Run();
  Flow& flow() { return flow_; }
  // With the name of the pipeline's stage that is running.
  absl::Status InStage(const absl::Status& status) const;
  void ListOutputs(std::vector<TensorView>& outputs);
  // Without `ran`, only the samples and the position move on.
  absl::Status Commit(bool ran);

  int64_t bytes() const;

 private:
  struct Result {
    Shape shape;
    std::vector<std::byte> bytes;
  };

  absl::Status CheckPlan(const ChunkPlan& plan);
  void StartSlice();
  absl::Status GatherSlice();

  const ServedModel* model_ = nullptr;
  StreamMemory* memory_ = nullptr;
  std::span<const TensorView> inputs_;
  int64_t max_bytes_ = 0;
  int64_t count_ = 0;
  // What the position moves by.
  int64_t advance_ = 0;
  // Whether a pipeline is to give all that it holds.
  bool closes_ = false;

  AudioConversion conversion_;
  // For each framed input, at the model's rate.
  std::vector<std::vector<float>> samples_;
  int64_t length_ = 0;
  int64_t fed_ = 0;
  int64_t slice_ = 0;
  Flow flow_;
  std::vector<Result> results_;
  std::vector<std::vector<std::byte>> example_windows_;
};

}  // namespace runnel
