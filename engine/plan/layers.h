// Makes the kernels' layers from constant weights.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/plan/planner.h"

namespace runnel {

// A layer for up to `rows` contiguous rows at a time.
Layer LayerOf(Planner& planner, const Matrix& weights, int64_t rows);

// Points `layer` at the rows of `grid`, and returns where each starts.
std::vector<int32_t> Connect(Planner& planner, Layer& layer, const Grid& grid);

}  // namespace runnel
