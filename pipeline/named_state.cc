#include "pipeline/named_state.h"

#include <utility>
#include <vector>

namespace runnel {

absl::StatusOr<StateByName> GetStates(const ServedModel& model,
                                      std::span<const std::string_view> names,
                                      const StreamMemory& memory) {
  std::vector<std::string_view> all;
  if (names.empty()) {
    for (const StateSpec& spec : model.info().state) all.push_back(spec.name);
    names = all;
  }
  StateByName state;
  for (const std::string_view name : names) {
    if (state.contains(name)) continue;
    absl::StatusOr<Tensor> tensor = GetState(model, name, memory);
    if (!tensor.ok()) return tensor.status();
    state.emplace(name, *std::move(tensor));
  }
  return state;
}

absl::Status SetStates(const ServedModel& model, std::span<const NamedTensor> state,
                       StreamMemory& memory) {
  StreamMemory changed = memory;
  for (const auto& [name, tensor] : state) {
    if (absl::Status status = SetState(model, name, tensor, changed); !status.ok()) return status;
  }
  memory = std::move(changed);
  return absl::OkStatus();
}

}  // namespace runnel
