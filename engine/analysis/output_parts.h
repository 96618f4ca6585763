// Cuts an output where it was joined, to find state that comes back stacked.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "engine/analysis/specialiser.h"

namespace runnel {

// Each run of the output's pieces that has one of these `sizes`, and is not all of it. A piece is
// what one operation gave.
std::vector<OutputPart> PartsOf(const Program& program, const Port& output,
                                const std::set<int64_t>& sizes);

}  // namespace runnel
