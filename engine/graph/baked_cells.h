// Finds cells that an exporter wrote out as products and activations, with a constant where their
// state should be. Tracing one step of a module that starts from zeros gives this.
#pragma once

#include <string_view>

#include "engine/graph/graph.h"

namespace runnel {

// Operators that no file can name. The first stands between a constant and the cell that reads it
// as state. The second takes the new state and the first's output, and hands the new state on.
inline constexpr std::string_view kStateStart = "runnel:StateStart";
inline constexpr std::string_view kStateEnd = "runnel:StateEnd";

// Puts both around the state of each such cell in the main graph. Must run before constants are
// folded. Their attributes:
//
//   state       "h" or "c"
//   incomplete  1 if the cell's other reads of its state cannot be found
//   if_zero     1 if the pattern is a cell's only when the constant is all zeros
void MarkBakedCells(Graph& graph);

}  // namespace runnel
