// Lets a NaN or an infinity into an input where the graph masks it.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

// Of the `inputs`, finds those that the program tests for NaN or replaces under a mask, and marks
// them `may_be_missing`. For each it adds a check, which follows every such element and fails the
// chunk if one gets past the masks into an output or new state. So Where(IsNaN(x), 0, x) admits a
// NaN, and still refuses an infinity.
void AdmitMissingValues(Program& program, const std::vector<int>& inputs, int64_t memory_bytes);

}  // namespace runnel
