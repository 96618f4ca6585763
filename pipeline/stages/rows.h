// Stages that only rescale or regroup items. They suit samples too, which are too small for a job.
#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/stages/stage.h"

namespace runnel {

// out = in * factors + offsets, which have one number for each float of an item.
struct ScaleStage final : Stage {
  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  SignalId in = 0;
  SignalId out = 0;
  std::vector<float> factors;
  std::vector<float> offsets;
};

// Makes `parts` items of each.
struct SplitStage final : Stage {
  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  SignalId in = 0;
  SignalId out = 0;
  int64_t parts = 1;
  int64_t part_bytes = 0;
};

}  // namespace runnel
