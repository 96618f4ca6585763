// Stages that bring signals of different timing together.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "pipeline/stages/stage.h"

namespace runnel {

// From an item's number to that of the input sample which completes it. It does not depend on how
// the input was cut.
using ReadyAt = std::function<int64_t(int64_t)>;

// Holds the items of signals of one period back until each has its next.
struct AlignStage final : Stage {
  struct Lane {
    SignalId in = 0;
    SignalId out = 0;
    size_t buffer = 0;
    int64_t width = 1;
  };

  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  std::vector<Lane> lanes;
};

// For each item of `pace`: 1 if `control` was at least a half within `reach` samples before it was
// complete, and otherwise 0.
struct GateStage final : Stage {
  struct Numbers {
    double open_until = -1;
  };

  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  SignalId control = 0;
  SignalId pace = 0;
  SignalId out = 0;
  ReadyAt control_ready;
  ReadyAt pace_ready;
  int64_t reach = 0;
  size_t block = 0;
};

}  // namespace runnel
