// What is left in doubt once the evidence for state has been weighed, and the flags that settle it.
#pragma once

#include <string>
#include <vector>

#include "engine/analysis/pairing.h"
#include "engine/model_options.h"

namespace runnel {

// The longest run of open inputs that fit a run of open outputs, and leave data on both sides.
std::vector<Candidate> PairsInOrder(const Pairing& pairing);

// The text of a refusal. Empty if no output that the user has not named could be state.
std::string DescribeDoubts(Pairing& pairing, const ModelOptions& options);

}  // namespace runnel
