// Finds the shortest piece of time by which all of a model's layers and outputs advance.
#pragma once

#include <optional>
#include <vector>

#include "engine/analysis/axis_roles.h"
#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"

namespace runnel {

struct Grain {
  // With `inputs` and `fewest_grains` set.
  Timeline timeline;
  // Those whose extent changes with time, as they are in the file.
  std::vector<Site> sites;
};

// The axes of `time` keep the ratio that they have in `choice`. Nothing if the model does not
// respond evenly to their length.
std::optional<Grain> FindGrain(const Specialiser& model, const Specialisation& choice,
                               const Length& time);

}  // namespace runnel
