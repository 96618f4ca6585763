// Plans the map that rounds a layer's input to bytes as one step, which also packs them.
#pragma once

#include "engine/plan/planner.h"

namespace runnel {

// Does nothing, and returns false, unless `map` is clamp(round(x / scale) + zero) - zero, and only
// layers in int8 read it.
bool PlanQuantizer(Planner& planner, const Map& map, const Slots& output);

// Whether such a step has packed the rows of `product`. Each then starts at the place of its first
// element.
bool HasPackedRows(Planner& planner, const Product& product);

}  // namespace runnel
