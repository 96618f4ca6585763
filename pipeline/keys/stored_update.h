// What other weights do to state that rests in a store, be it a key's or a Triton sequence's.
#pragma once

#include <absl/status/statusor.h>

#include "pipeline/on_update.h"
#include "pipeline/served_model.h"

namespace runnel {

// kRestart or kKeep, for state that a model with other weights or another layout wrote. No one is
// there to be asked, so state is given up only where the model's `on_update` says just that.
absl::StatusOr<OnUpdate> UpdateOfStoredState(const ServedModel& model, bool same_layout);

}  // namespace runnel
