// Finds history that no state holds, in a program of one length. It stands in for the proof of
// cutting where the graph takes no other length, or where results depend on the length by design.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/reach.h"

namespace runnel {

// A node that looks back reads as many values at a chunk's first step as at its last, if state
// makes up for the earlier chunks. Returns the first node that does not. `reaches` is of a program
// of `model`, with its carried sites.
std::optional<std::string> NodeThatLosesHistory(const Specialiser& model, const Reaches& reaches,
                                                const std::vector<StatePair>& pairs);

}  // namespace runnel
