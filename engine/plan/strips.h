// Finds the transposes in a copy whose rows do not start on vectors.
#pragma once

#include <vector>

#include "engine/kernels/steps.h"
#include "engine/plan/arena.h"

namespace runnel {

// Element i of a copy goes from from[i] to `to` + i. A strip is a few runs of elements, each of
// which reads the places just after those that the run before it reads. Gives a transpose for each
// strip that is worth one, and replaces its places with kAnyPlace.
//
// Channels-last data that goes to rows of 19 has strips 16 and 3 wide, for every 16 channels.
std::vector<CopyStep::Transpose> TakeStrips(Places& from, Place to, int span);

}  // namespace runnel
