#include "pipeline/stream_memory.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "engine/datum.h"
#include "pipeline/audio/resampler.h"
#include "pipeline/byte_count.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/stage.h"

namespace runnel {
namespace {

// The most that converting adds for one channel, in floats: 96 kHz to 8 kHz, with some to spare.
constexpr int64_t kLongestHistory = 1280;

// Lets `change(block, state)` work on each of a pipeline's models as if it stood alone.
template <class Change>
void ForEachModel(const ServedModel& model, StreamState& state, Change change) {
  if (!model.is_pipeline()) return change(StateBlock{.model = model.model}, state);
  for (const StateBlock& block : model.stages->blocks) {
    if (block.model == nullptr) continue;
    const auto part = std::span(state).subspan(block.offset, block.initial.size());
    StreamState own(part.begin(), part.end());
    change(block, own);
    std::ranges::copy(own, part.begin());
  }
}

// Two stages with one file draw different numbers.
uint64_t SeedFor(const StateBlock& block, uint64_t seed) {
  return seed + static_cast<uint64_t>(block.offset) * 0x9e3779b97f4a7c15;
}

absl::Status NoSuchState(const ServedModel& model, std::string_view name) {
  const std::string known =
      absl::StrJoin(model.info().state, ", ",
                    [](std::string* text, const StateSpec& spec) { *text += Quoted(spec.name); });
  return absl::InvalidArgumentError(absl::StrCat("the model has no state ", Quoted(name),
                                                 "; it carries ", known.empty() ? "none" : known));
}

// For state that is a stage's own.
absl::Status SetNumbers(const StateSpec& spec, const TensorView& value, StreamState& state) {
  std::vector<float> words(WordCount(spec.type, spec.shape));
  if (value.type == spec.type && std::ranges::equal(value.shape, spec.shape) &&
      value.bytes.size() == words.size() * sizeof(float)) {
    ToWords(value.type, value.bytes.data(), words);
    const auto is_finite = [](double number) { return std::isfinite(number); };
    if (std::ranges::all_of(DoublesIn(words, spec.type), is_finite)) {
      std::ranges::copy(words, state.begin() + spec.offset);
      return absl::OkStatus();
    }
  }
  return absl::InvalidArgumentError(absl::StrCat("state ", Quoted(spec.name), " takes finite ",
                                                 std::string(TypeName(spec.type)), " ",
                                                 ShapeText(spec.shape)));
}

}  // namespace

uint64_t ChooseSeed(const ServedModel& model, std::optional<uint64_t> given) {
  if (given || !model.info().draws_random) return given.value_or(0);
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

void Reseed(const ServedModel& model, uint64_t seed, StreamMemory& memory) {
  if (std::exchange(memory.seed, seed) == seed) return;
  ForEachModel(model, memory.state, [&](const StateBlock& block, StreamState& state) {
    block.model->Reseed(SeedFor(block, seed), state);
  });
}

void RestartModels(const ServedModel& model, StreamMemory& memory) {
  ForEachModel(model, memory.state, [&](const StateBlock& block, StreamState& state) {
    state = block.model->NewState(SeedFor(block, memory.seed));
  });
  if (!model.is_pipeline()) return;
  for (const StateBlock& block : model.stages->blocks) {
    if (block.restarts) std::ranges::copy(block.initial, memory.state.begin() + block.offset);
  }
}

absl::StatusOr<StreamMemory> NewMemory(const ServedModel& model, uint64_t seed,
                                       std::span<const NamedTensor> initial_state) {
  StreamMemory memory{.seed = seed};
  if (model.stages != nullptr) {
    for (const StateBlock& block : model.stages->blocks) {
      memory.state.insert(memory.state.end(), block.initial.begin(), block.initial.end());
    }
    for (const BufferSpec& buffer : model.stages->buffers) {
      memory.samples.emplace_back(buffer.initial, buffer.fill);
    }
    for (const BufferSpec& sums : model.stages->overlaps)
      memory.overlaps.emplace_back(sums.initial);
  }
  RestartModels(model, memory);
  for (const auto& [name, tensor] : initial_state) {
    if (absl::Status status = SetState(model, name, tensor, memory); !status.ok()) return status;
  }
  return memory;
}

absl::StatusOr<Tensor> GetState(const ServedModel& model, std::string_view name,
                                const StreamMemory& memory) {
  const std::vector<StateSpec>& specs = model.info().state;
  const auto spec = std::ranges::find(specs, name, &StateSpec::name);
  if (spec == specs.end()) return NoSuchState(model, name);
  Tensor tensor{.type = spec->type, .shape = spec->shape};
  tensor.bytes.resize(ByteCount(spec->type, spec->shape));
  FromWords(std::span(memory.state).subspan(spec->offset, WordCount(spec->type, spec->shape)),
            spec->type, tensor.bytes.data());
  return tensor;
}

absl::Status SetState(const ServedModel& model, std::string_view name, const TensorView& value,
                      StreamMemory& memory) {
  if (!model.is_pipeline()) return model.model->SetState(name, value, memory.state);
  const std::vector<StateSpec>& specs = model.info().state;
  const auto spec = std::ranges::find(specs, name, &StateSpec::name);
  if (spec == specs.end()) return NoSuchState(model, name);
  std::optional<absl::Status> status;
  ForEachModel(model, memory.state, [&](const StateBlock& block, StreamState& state) {
    if (spec->offset < block.offset || spec->offset >= block.offset + std::ssize(state)) return;
    status = block.model->SetState(name.substr(block.prefix.size()), value, state);
  });
  return status ? *status : SetNumbers(*spec, value, memory.state);
}

int64_t MemoryBytes(const ServedModel& model) {
  int64_t floats = model.info().state_size;
  if (model.stages == nullptr) return floats * int64_t{sizeof(float)};
  for (const BufferSpec& buffer : model.stages->buffers) floats += buffer.most;
  for (const BufferSpec& sums : model.stages->overlaps) floats += sums.most;
  if (IsAudioRate(model.sample_rate)) {
    for (const FramedInput& framed : model.framed_inputs)
      floats += framed.channels * kLongestHistory;
    floats += kLongestHistory *
              std::ranges::count(model.stages->signals, Content::kAudio, &SignalSpec::content);
  }
  return floats * int64_t{sizeof(float)};
}

int64_t PartialHop(const ServedModel& model, const StreamMemory& memory) {
  if (!model.framed() || model.is_pipeline()) return 0;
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
