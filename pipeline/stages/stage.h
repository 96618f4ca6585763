// Stages, and the signals between them. A signal is a series of items at a steady rate: samples,
// windows, spectra or scores. A stage takes the items that a chunk has brought, and adds to its
// own.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/model.h"
#include "pipeline/description.h"

namespace runnel {

class Flow;

// Index in StageGraph::signals.
using SignalId = size_t;

// How many items each signal has had, and how many floats each buffer then holds.
struct Counts {
  std::vector<int64_t> items;
  std::vector<int64_t> held;
};

// Immutable once its graph is built. All that changes is in the Flow.
class Stage {
 public:
  virtual ~Stage() = default;

  // If it asks the flow for jobs, it is called again once they have run.
  virtual absl::Status Run(Flow& flow) const = 0;
  // Goes from the counts of its inputs to its own. Events are not counted.
  virtual void Count(Counts& /*counts*/) const {}
};

struct SignalSpec {
  std::string name;
  Content content = Content::kRows;
  DataType type = DataType::kFloat32;
  // Of one item.
  Shape shape;
  // Samples of the input for each item.
  int64_t period = 1;

  int64_t width() const { return ElementCount(shape); }
  int64_t item_bytes() const { return width() * static_cast<int64_t>(ByteSize(type)); }
};

// One of StreamMemory::samples or StreamMemory::overlaps.
struct BufferSpec {
  std::string name;
  // In floats.
  int64_t initial = 0;
  int64_t most = 0;
  float fill = 0;
  // All that gives its floats their meaning. Replicas compare this, so its form must never change.
  Shape layout;
};

// A part of StreamMemory::state.
struct StateBlock {
  int64_t offset = 0;
  StreamState initial;
  // Null for a stage's own numbers.
  std::shared_ptr<const Model> model;
  // Goes before the model's names for its state.
  std::string prefix;
  // Whether a stage's own numbers start anew when its models do.
  bool restarts = false;
};

struct StageGraph {
  struct Node {
    std::shared_ptr<const Stage> stage;
    // Index in `described`. A stage of a file may be several nodes.
    size_t described = 0;
  };

  // In the order in which they run.
  std::vector<Node> nodes;
  // The first are the model's inputs.
  std::vector<SignalSpec> signals;
  std::vector<SignalId> outputs;
  std::vector<BufferSpec> buffers;
  std::vector<BufferSpec> overlaps;
  std::vector<StateBlock> blocks;

  // The rest is only for a pipeline.
  ModelInfo info;
  std::vector<StageInfo> described;
  // For each of `described`.
  std::vector<std::vector<std::shared_ptr<const ChunkPlan>>> plans;
  int64_t delay = 0;
  // What all signals hold together for each sample of input, at least 1.
  int64_t bytes_for_sample = 1;

  // After `samples` of input.
  void CountAfter(uint64_t samples, Counts& counts) const;
};

}  // namespace runnel
