// Reads and replaces several of a stream's state tensors at once.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

using StateByName = std::map<std::string, Tensor, std::less<>>;

// No names means all.
absl::StatusOr<StateByName> GetStates(const ServedModel& model,
                                      std::span<const std::string_view> names,
                                      const StreamMemory& memory);

// Replaces all of them, or none.
absl::Status SetStates(const ServedModel& model, std::span<const NamedTensor> state,
                       StreamMemory& memory);

}  // namespace runnel
