// For a graph that no file holds.
#pragma once

#include "engine/graph/graph.h"
#include "engine/model.h"

namespace runnel {

absl::StatusOr<std::shared_ptr<const Model>> ModelOfGraph(Graph graph, const ModelOptions& options);

}  // namespace runnel
