// Finds the shortest piece of time that a model's recurrent layers advance by.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"

namespace runnel {

struct Grain {
  // With `inputs` and `fewest_grains` set.
  Timeline timeline;
  // Those whose extent changes with time, as they are in the file.
  std::vector<Site> sites;
  // A node that gives fewer steps than it takes, as a convolution with no padding does. Its first
  // result has to wait for later input.
  std::optional<std::string> drops_steps;
};

// The axes in `time` keep the ratio that they have in `choice`. Nothing if the model does not
// respond evenly to their length.
std::optional<Grain> FindGrain(const Specialiser& model, const Specialisation& choice,
                               const AxisGroup& time);

// The first node that computes more for each step of a long run than of a short one, if any.
std::optional<std::string> NodeThatDropsSteps(const Program& shorter, int64_t short_length,
                                              const Program& longer, int64_t long_length);

}  // namespace runnel
