// Inputs that also have an initializer. Old exporters list every weight so, and most stay
// constants.
#pragma once

#include <set>
#include <string>

#include "engine/graph/graph.h"

namespace runnel {

// Makes true inputs of those that are `named`, and of those that could be state.
void OpenDefaultedInputs(Graph& graph, const std::set<std::string>& named);

}  // namespace runnel
