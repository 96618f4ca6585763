// `len(torch.nonzero(x))` is exported as the Shape of a NonZero. The positions have no fixed shape
// when x is a stream's data, but their count does.
#pragma once

#include "engine/graph/graph.h"

namespace runnel {

// Makes each such Shape count the elements of x itself. The nodes must be sorted, and stay so.
void CountNonZeros(Graph& graph);

}  // namespace runnel
