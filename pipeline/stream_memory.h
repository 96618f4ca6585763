// All that a stream remembers between chunks.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"

namespace runnel {

// Bounds the samples that a checkpoint says its stream has had. This is 90 years at 96 kHz, and no
// product of it overflows.
inline constexpr int64_t kMostSamples = int64_t{1} << 48;

// After an update, the commands that the old model answered since the checkpoint come again. No
// checkpoint is taken among them, since it could not say where the update takes effect.
struct Replay {
  // The first number that the new model answers.
  uint64_t until = 0;
  // In a restart they run nothing, and only move the position and the samples on, by the old hop.
  bool runs = false;
  int64_t hop = 1;
  // A pipeline runs them all the same, to keep its buffers filled, and then restarts its models.
  bool restarts_models = false;
};

// How a stream's framed audio differs from what its model takes.
struct CallerAudio {
  // Zero where it is the model's, or is not mixed.
  int64_t rate = 0;
  int64_t channels = 0;
  // Of a pipeline's last chunk, and so of the audio that it gives at the close.
  Encoding encoding = Encoding::kFloat32;
  // Samples that have been resampled.
  int64_t taken = 0;
  // The last samples to go into each resampler: one for each channel of each framed input, and
  // then one for each of a pipeline's signals of audio.
  std::vector<float> history;

  bool is_converted() const { return rate != 0 || channels != 0 || encoding != Encoding::kFloat32; }
};

struct StreamMemory {
  uint64_t next_sequence = 0;
  // Chunks that have run; for a framed model, samples before the next window's hop; for a
  // pipeline, all its samples. Both count at the model's rate.
  uint64_t position = 0;
  uint64_t seed = 0;
  StreamState state;
  // By StageGraph::buffers. For a framed input, interleaved: the `window - hop` samples that the
  // next window starts with, and then newer ones: less than a hop, unless an update has just
  // shortened the hop.
  std::vector<std::vector<float>> samples;
  // By StageGraph::overlaps: the `block - hop` sums that later blocks will add to.
  std::vector<std::vector<float>> overlaps;
  CallerAudio audio;
  // An update that no result has told of yet.
  std::optional<OnUpdate> untold_update;
  std::optional<Replay> replay;

  bool replays_without_running() const { return replay && !replay->runs; }
  // Whether the state that a command names is the old model's, which a restart drops.
  bool replays_before_restart() const {
    return replay && (!replay->runs || replay->restarts_models);
  }
};

// `given`, or else one that no other stream has. Zero where the model draws nothing, so that equal
// streams have equal checkpoints.
uint64_t ChooseSeed(const ServedModel& model, std::optional<uint64_t> given);
// A stream that is given its own seed again, as when it resumes, stays as it is.
void Reseed(const ServedModel& model, uint64_t seed, StreamMemory& memory);

// What an update's restart does to a pipeline: its models start anew, and its other stages go on.
void RestartModels(const ServedModel& model, StreamMemory& memory);

// Fails only on `initial_state`.
absl::StatusOr<StreamMemory> NewMemory(const ServedModel& model, uint64_t seed,
                                       std::span<const NamedTensor> initial_state);

// One tensor of ServedModel::info().state. A value that is refused changes nothing.
absl::StatusOr<Tensor> GetState(const ServedModel& model, std::string_view name,
                                const StreamMemory& memory);
absl::Status SetState(const ServedModel& model, std::string_view name, const TensorView& value,
                      StreamMemory& memory);

// The most that a stream of the model holds there, and about the size of its checkpoint.
int64_t MemoryBytes(const ServedModel& model);

// The samples that wait for the rest of their hop, the same number for each framed input. None in
// a pipeline.
int64_t PartialHop(const ServedModel& model, const StreamMemory& memory);

bool AllFinite(std::span<const float> values);

}  // namespace runnel
