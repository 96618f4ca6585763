// Gives the free axes of a state input the size of its output. A video model takes [1,1,1,1] for
// its first frame, and returns state of the frame's size.
#pragma once

#include <optional>
#include <vector>

#include "engine/analysis/specialiser.h"

namespace runnel {

// Looks among the inputs that are not in `pairs`. Returns a probe in which some that prove to be
// state have their outputs' shapes, and sets their `sized_by`. Nothing if there is none.
std::optional<Probe> FitStateShapes(Specialiser& model, const Probe& first,
                                    const std::vector<StatePair>& pairs,
                                    const ModelOptions& options);

// For other shapes of the data. Nothing if no input is sized by an output.
std::optional<Probe> TryWithFittedState(const Specialiser& model, Specialisation choice);

}  // namespace runnel
