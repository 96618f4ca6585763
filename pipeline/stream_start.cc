#include "pipeline/stream_start.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "pipeline/audio/sample_rate.h"
#include "pipeline/checkpoint.h"

namespace runnel {

absl::Status CheckAudioFormat(const ServedModel& model, int64_t sample_rate, int64_t channels) {
  if (absl::Status status = CheckSampleRate(model, sample_rate); !status.ok()) return status;
  return CheckChannels(model, channels);
}

absl::StatusOr<StreamMemory> StartingMemory(const ServedModel& model, const StreamStart& start) {
  if (start.checkpoint.empty())
    return NewMemory(model, ChooseSeed(model, start.seed), start.initial_state);
  if (!start.initial_state.empty()) {
    return absl::InvalidArgumentError("got both a checkpoint and an initial state; expected one");
  }
  absl::StatusOr<StreamMemory> memory =
      start.resume == nullptr
          ? ReadCheckpoint(model, start.checkpoint)
          : ResumeFromCheckpoint(model, start.checkpoint, *start.resume, start.update);
  // An update may bring random numbers to a stream that has needed no seed so far.
  if (memory.ok() && (start.seed || (start.update && memory->seed == 0))) {
    Reseed(model, ChooseSeed(model, start.seed), *memory);
  }
  return memory;
}

absl::Status ResetMemory(const ServedModel& model, std::span<const NamedTensor> initial_state,
                         StreamMemory& memory) {
  if (memory.replays_before_restart()) initial_state = {};
  auto fresh = NewMemory(model, memory.seed, initial_state);
  if (!fresh.ok()) return fresh.status();
  fresh->next_sequence = memory.next_sequence;
  fresh->untold_update = memory.untold_update;
  fresh->replay = memory.replay;
  memory = *std::move(fresh);
  return absl::OkStatus();
}

}  // namespace runnel
