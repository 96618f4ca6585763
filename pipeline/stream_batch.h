// Runs chunks of many streams together, for a program that has no scheduler.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

struct StreamChunk {
  const ServedModel* model = nullptr;
  // Advanced only if the chunk succeeds. Its `next_sequence` is the caller's to count.
  StreamMemory* memory = nullptr;
  Chunk chunk;

  // Set by the run, as in the wire API's Result. The outputs last until the next run.
  absl::Status status;
  int64_t count = 0;
  uint64_t position = 0;
  std::span<const TensorView> outputs;
};

// Owns the working memory of one thread.
class StreamBatch {
 public:
  StreamBatch();
  ~StreamBatch();

  // Models may be mixed. A new shape compiles on this thread. A stream whose model has no stages
  // may have several chunks, side by side, which run in that order. Any other has one.
  void Run(std::span<StreamChunk> chunks);
  // As Run, and adds the time that each stage takes to `times`. The chunks are of one pipeline.
  void RunTimed(std::span<StreamChunk> chunks, std::span<std::chrono::nanoseconds> times);

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace runnel
