#include "pipeline/stream_memory.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "engine/datum.h"

namespace runnel {

uint64_t ChooseSeed(const ServedModel& model, std::optional<uint64_t> given) {
  if (given || !model.info().draws_random) return given.value_or(0);
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

void Reseed(const ServedModel& model, uint64_t seed, StreamMemory& memory) {
  if (std::exchange(memory.seed, seed) != seed) model.model->Reseed(seed, memory.state);
}

absl::StatusOr<StreamMemory> NewMemory(const ServedModel& model, uint64_t seed,
                                       std::span<const NamedTensor> initial_state) {
  StreamMemory memory{.seed = seed, .state = model.model->NewState(seed)};
  for (const auto& [name, tensor] : initial_state) {
    if (absl::Status status = model.model->SetState(name, tensor, memory.state); !status.ok()) {
      return status;
    }
  }
  for (const FramedInput& framed : model.framed_inputs) {
    memory.samples.emplace_back((framed.frame.window - framed.frame.hop) * framed.channels);
  }
  for (const OverlappedOutput& overlapped : model.overlapped_outputs) {
    memory.overlaps.emplace_back(overlapped.block - overlapped.hop);
  }
  return memory;
}

absl::StatusOr<Tensor> GetState(const ServedModel& model, std::string_view name,
                                const StreamMemory& memory) {
  const std::vector<StateSpec>& specs = model.info().state;
  const auto spec = std::ranges::find(specs, name, &StateSpec::name);
  if (spec == specs.end()) {
    StreamState unused;
    return model.model->SetState(name, {}, unused);
  }
  Tensor tensor{.type = spec->type, .shape = spec->shape};
  tensor.bytes.resize(ElementCount(spec->shape) * ByteSize(spec->type));
  FromWords(std::span(memory.state).subspan(spec->offset, WordCount(spec->type, spec->shape)),
            spec->type, tensor.bytes.data());
  return tensor;
}

absl::Status SetState(const ServedModel& model, std::string_view name, const TensorView& value,
                      StreamMemory& memory) {
  return model.model->SetState(name, value, memory.state);
}

int64_t MemoryBytes(const ServedModel& model) {
  int64_t floats = model.info().state_size;
  for (const FramedInput& framed : model.framed_inputs) floats += ElementCount(framed.shape);
  for (const OverlappedOutput& overlapped : model.overlapped_outputs) floats += overlapped.block;
  return floats * int64_t{sizeof(float)};
}

int64_t PartialHop(const ServedModel& model, const StreamMemory& memory) {
  if (!model.framed()) return 0;
  const FramedInput& framed = model.framed_inputs.front();
  return std::ssize(memory.samples.front()) / framed.channels -
         (framed.frame.window - framed.frame.hop);
}

bool AllFinite(std::span<const float> values) {
  // No early exit, so that it vectorises.
  int bad = 0;
  for (const float value : values) bad |= static_cast<int>(!std::isfinite(value));
  return bad == 0;
}

}  // namespace runnel
