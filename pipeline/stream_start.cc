#include "pipeline/stream_start.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "pipeline/checkpoint.h"
#include "pipeline/inputs.h"
#include "pipeline/sample_rate.h"

namespace runnel {
namespace {

// Whether a chunk of an input that is not framed has an axis for so many channels.
bool HasRoomFor(const TensorSpec& spec, int64_t channels) {
  for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
    const bool free =
        spec.shape[axis] == kAnySize && axis != spec.time_axis && axis != spec.batch_axis;
    if (free || spec.shape[axis] == channels) return true;
  }
  return false;
}

}  // namespace

absl::Status CheckAudioFormat(const ServedModel& model, int64_t sample_rate, int64_t channels) {
  if (absl::Status status = CheckSampleRate(model, sample_rate); !status.ok()) return status;
  const auto has_room = [&](const TensorSpec& spec) { return HasRoomFor(spec, channels); };
  if (channels > 1 && !model.framed() && std::ranges::none_of(model.info().inputs, has_room)) {
    return absl::InvalidArgumentError(absl::StrCat("the audio's channel count is ", channels,
                                                   "; no input of model ", Quoted(model.name),
                                                   " has an axis of that size. Mix it down first"));
  }
  for (const FramedInput& framed : model.framed_inputs) {
    if (channels == 0 || channels == framed.channels) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("the audio's channel count is ", channels, "; input ",
                     Quoted(model.info().inputs[framed.input].name), " of model ",
                     Quoted(model.name), " takes ", framed.channels));
  }
  return absl::OkStatus();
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
  // It was meant for the old model.
  if (memory.replays_without_running()) initial_state = {};
  auto fresh = NewMemory(model, memory.seed, initial_state);
  if (!fresh.ok()) return fresh.status();
  fresh->next_sequence = memory.next_sequence;
  fresh->untold_update = memory.untold_update;
  fresh->replay = memory.replay;
  memory = *std::move(fresh);
  return absl::OkStatus();
}

}  // namespace runnel
