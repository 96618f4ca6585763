// Turns what was found out about a model into what its users are told.
#pragma once

#include <string>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/analysis/axis_roles.h"
#include "engine/analysis/carrying.h"
#include "engine/analysis/state_pairs.h"

namespace runnel {

struct Findings {
  Specialiser model;
  Probe first;
  AxisRoles roles;
  StatePairs state;
  std::vector<std::string> returned;
  Carrying carrying;
};

// In a model with state, the free axes that are neither a batch nor can be cut.
AxisGroup UnsettledAxes(const Findings& found);

Analysis Describe(Findings found, const ModelOptions& options);

// For a model with no state whose shapes must wait for the first chunk. Trusts the file.
Analysis DescribeUnprobed(Specialiser model, const ModelOptions& options);

}  // namespace runnel
