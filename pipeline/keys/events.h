// Events for many keys, and what became of them.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor.h"
#include "pipeline/chunk.h"
#include "pipeline/keys/outcome.h"

namespace runnel {

// Consecutive events whose inputs have the same types and shapes.
struct InputBlock {
  int64_t events = 0;
  // Each has the shape of one event's, and the bytes of all of them, one after another.
  std::vector<NamedTensor> inputs;
  Encoding encoding = Encoding::kFloat32;
  // For a block that its protocol could not read: what its events fail with.
  absl::Status refusal;
};

struct Events {
  // One for each event.
  std::span<const std::string_view> keys;
  // One for each event, or none.
  std::span<const int64_t> offsets;
  std::span<const InputBlock> blocks;
  // Zero if the audio states none.
  int64_t sample_rate = 0;
  // If not empty, the store's id must be this.
  std::string_view store_id;
};

// The same for outputs, which are in the order of ModelInfo::outputs.
struct OutputBlock {
  int64_t events = 0;
  // Times the model ran for each event. There are no outputs if it is 0.
  int64_t count = 0;
  std::vector<Tensor> outputs;
};

struct EventFailure {
  size_t event = 0;
  absl::Status error;
};

struct EventResults {
  // One for each event.
  std::vector<Outcome> outcomes;
  // These two cover the events that were applied, in order.
  std::vector<uint64_t> positions;
  std::vector<OutputBlock> blocks;
  std::vector<EventFailure> failures;
  std::string store_id;
};

}  // namespace runnel
