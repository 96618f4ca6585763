// What a scatter into the arena and one into state share.
#pragma once

#include "engine/plan/planner.h"

namespace runnel {

// Gets the scatter's indices and updates into runs.
RowUpdates PlanUpdates(Planner& planner, const Scatter& scatter);

}  // namespace runnel
