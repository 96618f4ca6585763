// Where a pipeline's time goes.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "engine/model_info.h"
#include "pipeline/served_model.h"

namespace runnel {

struct StageProfile {
  std::string name;
  // For a second of one stream's input. Zero unless timed.
  double microseconds = 0;
  // Those of its models, for one run of each.
  std::vector<StepInfo> steps;
};

// When `streams` share a batch. With `timed`, runs them on noise, behind which a gate may stay
// shut.
absl::StatusOr<std::vector<StageProfile>> ProfileOf(const ServedModel& pipeline, int streams,
                                                    bool timed);

}  // namespace runnel
