// Some files leave free an axis whose size a recurrent layer dictates.
#pragma once

#include "engine/graph/graph.h"
#include "engine/tensor.h"

namespace runnel {

// For an input of three axes that GRU, LSTM or RNN nodes read as it is, or a slice each as their
// state: the sizes that they need, and kAnySize for the others.
Shape SizesFromCells(const Graph& graph, ValueId input);

}  // namespace runnel
