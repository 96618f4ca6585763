// Does once, at import, the work that would be the same for every plan.
#pragma once

#include <cstdint>

#include "engine/graph/graph.h"

namespace runnel {

// Removes Identity nodes, replaces each node that reads only constants by its results, and frees
// the constants that are then unused. A node that fails stays: its branch may never be taken.
void FoldConstants(Graph& graph, int64_t memory_bytes);

}  // namespace runnel
