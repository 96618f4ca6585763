// Puts nodes in an order in which they can run.
#pragma once

#include "engine/graph/graph.h"

namespace runnel {

// Sorts `body` and its subgraphs, keeping nodes that are in order as they are, and sets each
// node's captures. Throws ModelError on a cycle.
void SortNodes(Body& body);

}  // namespace runnel
