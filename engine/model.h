// The engine's public interface: load a model, prepare for a chunk's shapes, run chunks in batches.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model_info.h"
#include "engine/model_options.h"
#include "engine/tensor.h"

namespace runnel {

// All that one stream carries: the tensors of ModelInfo::state, each row-major at its offset. An
// element of float64, or of an integer type of 32 or 64 bits, is the bytes of a double or an int64,
// over two floats. Any other is one float32.
using StreamState = std::vector<float>;

// The most that a Runner allocates for a plan, in bytes. It keeps that for later runs.
struct WorkingMemory {
  int64_t for_batch = 0;
  int64_t for_each_job = 0;
};

// How to run chunks of one set of shapes. Immutable, and keeps what it needs of its model alive.
class ChunkPlan {
 public:
  virtual ~ChunkPlan() = default;

  // Whether `inputs` have this plan's types, shapes, byte counts and deciding scalars. Takes no
  // lock, so a stream should try its last plan before it asks the model.
  virtual bool Fits(std::span<const TensorView> inputs) const = 0;
  // In the order of ModelInfo::outputs.
  virtual std::span<const Shape> output_shapes() const = 0;
  // The axis of an output, if any, whose length the run decides. Its size in output_shapes() is the
  // most that it can be. The run writes the shorter tensor row-major, and sets Job::lengths.
  virtual std::optional<int> LengthAxis(size_t output) const = 0;
  // The most work in one chunk, for a scheduler that bounds a batch.
  virtual int64_t multiply_adds() const = 0;
  virtual WorkingMemory working_memory() const = 0;
  // The fused steps that run when `streams` share a batch. With `timed`, runs and times them.
  virtual std::vector<StepInfo> Steps(int streams, bool timed) const = 0;
};

// Safe to use from any thread.
class Model {
 public:
  static absl::StatusOr<std::shared_ptr<const Model>> Load(const std::string& path,
                                                           const ModelOptions& options = {});
  // From a file's contents. Such a model can have no external data.
  static absl::StatusOr<std::shared_ptr<const Model>> Parse(std::string_view onnx,
                                                            const ModelOptions& options = {});
  virtual ~Model() = default;

  virtual const ModelInfo& info() const = 0;

  // The state at the start of a stream. `seed` matters only to models that draw random numbers.
  virtual StreamState NewState(uint64_t seed = 0) const = 0;
  // Makes the numbers that `state` draws from here on those of `seed`.
  virtual void Reseed(uint64_t seed, StreamState& state) const = 0;
  // Replaces one state tensor, after checking its name, type, shape and values.
  virtual absl::Status SetState(std::string_view name, const TensorView& value,
                                StreamState& state) const = 0;

  // Checks a chunk's `inputs`, given in the order of ModelInfo::inputs, and returns their plan. An
  // unused input may be an empty view. Compiles when the shapes are new, which takes milliseconds.
  virtual absl::StatusOr<std::shared_ptr<const ChunkPlan>> Prepare(
      std::span<const TensorView> inputs) const = 0;
  // As Prepare, but returns null where that would compile.
  virtual absl::StatusOr<std::shared_ptr<const ChunkPlan>> FindPrepared(
      std::span<const TensorView> inputs) const = 0;
  // Forgets the least recently used of the plans that hold a Supervisor's receipt and that no
  // caller holds. Returns false if there is none.
  virtual bool DropIdlePlan() const = 0;

  // Inputs that the model accepts, for warming up, profiling and load tests.
  virtual std::vector<Tensor> ExampleInputs() const = 0;
};

// One chunk of one stream.
struct Job {
  const ChunkPlan* plan = nullptr;
  // The elements of each input that `plan` fits, and room for each of its outputs.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  // Advanced only when the chunk succeeds.
  StreamState* state = nullptr;
  // Set by the run: a NaN or infinity in an input or in new state, or an index out of range.
  absl::Status status;
  // One for each output, or none. The run sets those that have a ChunkPlan::LengthAxis.
  std::span<int64_t> lengths;
};

// Owns the working memory of one thread.
class Runner {
 public:
  Runner();
  ~Runner();

  // Runs jobs of different streams, batching all that can share a batch. Plans and models may be
  // mixed. A job's outputs are the same bits whatever else is in `jobs`.
  void Run(std::span<Job> jobs);

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

// The instruction set that the kernels use on this machine, such as "AVX3" or "NEON".
std::string_view InstructionSet();
// Whether this machine has the products that `precision` needs. If not, layers stay in float32.
bool CanNarrowTo(Precision precision);

}  // namespace runnel
