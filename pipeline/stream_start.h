// Opens a stream, or returns one to its start.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "pipeline/chunk.h"
#include "pipeline/resumption.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

struct StreamStart {
  std::span<const NamedTensor> initial_state;
  // Unset, the stream gets one of its own, or keeps its checkpoint's.
  std::optional<uint64_t> seed;
  // To go on from. Excludes `initial_state`.
  std::string_view checkpoint;
  // Where Judge has let `checkpoint` onto this model, whichever wrote it; and the update, if any.
  const Resume* resume = nullptr;
  std::optional<OnUpdate> update;
};

// Whether the model takes the audio that a caller says it has. Zero states nothing.
absl::Status CheckAudioFormat(const ServedModel& model, int64_t sample_rate, int64_t channels);

absl::StatusOr<StreamMemory> StartingMemory(const ServedModel& model, const StreamStart& start);

// The stream keeps its seed and its numbering. On an error it stays as it is.
absl::Status ResetMemory(const ServedModel& model, std::span<const NamedTensor> initial_state,
                         StreamMemory& memory);

}  // namespace runnel
