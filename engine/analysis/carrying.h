// Decides what a stream carries beyond the model's own state tensors, and whether its chunks can
// be cut. docs/streaming.md has the rules as a table.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/axis_roles.h"
#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"

namespace runnel {

struct Carrying {
  std::set<std::string> sites;
  // Those among them that start at zero, whatever the file holds.
  std::set<std::string> zeroed;
  // Set if cutting a chunk is proven to change nothing.
  std::optional<Timeline> timeline;
  // For users: why no site is carried, or why time cannot be cut.
  std::string obstacle;
};

// `first` is a probe of `model`. Throws ModelError where users could mean either thing, or where
// what `mode` asks for cannot be right.
Carrying DecideCarrying(const Specialiser& model, const Probe& first, const AxisRoles& roles,
                        const std::vector<StatePair>& pairs, StateMode mode);

}  // namespace runnel
