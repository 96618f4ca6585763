// Decides what a stream carries beyond the model's own state tensors, and whether its chunks can
// be cut. docs/streaming.md has the rules as a table.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/analysis/axis_roles.h"
#include "engine/analysis/history.h"
#include "engine/analysis/timeline.h"

namespace runnel {

struct Carrying {
  std::set<std::string> sites;
  // Set if cutting a chunk is proven to change nothing.
  std::optional<Timeline> timeline;
  // Axes that may have any length, though they cannot be cut.
  AxisGroup open_axes;
  // For users: why no site is carried, or why time cannot be cut.
  std::string obstacle;
  History::Form form = History::Form::kAnySteps;
};

// Throws ModelError where users could mean either thing, or where what `options` ask for cannot be
// right.
Carrying DecideCarrying(const Subject& subject, const AxisRoles& roles,
                        const ModelOptions& options);

}  // namespace runnel
