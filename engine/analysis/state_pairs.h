// Decides which outputs are fed back to which inputs.
#pragma once

#include <string>
#include <vector>

#include "engine/model_options.h"
#include "engine/program/program.h"

namespace runnel {

struct StatePairs {
  // In the order of the inputs.
  std::vector<StatePair> pairs;
  // For each pair, its evidence as a phrase for users.
  std::vector<std::string> reasons;
  // If not empty, the model must be refused: what is in doubt, and the flags that settle it.
  std::string doubts;
};

// `program` returns every output of the graph and carries no site. `shorter` is the same model with
// fewer steps, or else `program` again. Takes the pairs that `options` name, and then the strongest
// evidence first.
StatePairs FindStatePairs(const Program& program, const Program& shorter,
                          const ModelOptions& options);

}  // namespace runnel
