// Runs a model on each item of its signals.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/stages/stage.h"

namespace runnel {

struct ModelStage final : Stage {
  struct Input {
    // Unset for an input that nothing uses.
    std::optional<SignalId> signal;
    // If the model takes the item's floats in another type or order, how many they are.
    int64_t converted = 0;
    DataType type = DataType::kFloat32;
    // An item is [window, outer, inner], as samples arrive; the model takes [outer, window, inner].
    int64_t window = 1;
    int64_t outer = 1;
  };
  struct Output {
    SignalId signal = 0;
    DataType type = DataType::kFloat32;
  };

  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  // Null to take the flow's.
  std::shared_ptr<const ChunkPlan> plan;
  // The input whose items are counted.
  SignalId pace = 0;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  // Without state, several items run side by side.
  std::optional<size_t> block;
  // Where its item is zero, the model does not run, and its outputs are zeros.
  std::optional<SignalId> gate;
};

// The most items of one stream that run side by side.
inline constexpr int64_t kMostJobsInTurn = 32;

}  // namespace runnel
