// Decides which outputs are fed back to which inputs.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"
#include "engine/model_options.h"
#include "engine/program/program.h"

namespace runnel {

struct StatePairs {
  // In the order of the inputs. An output is one of the graph's, or one of `parts`.
  std::vector<StatePair> pairs;
  // For each pair, its evidence as a phrase for users.
  std::vector<std::string> reasons;
  std::map<std::string, OutputPart> parts;
  // The inputs that only their likeness to an output's name made state.
  std::set<std::string> by_likeness;
  // If not empty, the model must be refused: what is in doubt, and the flags that settle it.
  std::string doubts;
  std::set<std::string> doubted_inputs;

  // The output of the graph that holds the pair's new state.
  const std::string& WholeOutput(const StatePair& pair) const {
    const auto part = parts.find(pair.output);
    return part == parts.end() ? pair.output : part->second.output;
  }
};

// `program` returns every output of the graph and carries no site. `shorter` is the same model with
// fewer steps, or else `program` again. Takes the pairs that `options` name, and then the strongest
// evidence first.
StatePairs FindStatePairs(const Program& program, const Program& shorter,
                          const ModelOptions& options);

}  // namespace runnel
