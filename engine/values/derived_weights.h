// Weights that follow from others. Making them reads no element.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/values/map_op.h"
#include "engine/values/strided.h"
#include "engine/values/weights.h"

namespace runnel {

// The elements of `source` at `positions`.
SharedWeights ViewOf(const SharedWeights& source, const Strided& positions);

// If `weights` [rows,columns] are a view that only transposes, the [columns,rows] behind it.
std::optional<SharedWeights> Untransposed(const SharedWeights& weights, int64_t rows);

// Of `source` [blocks,size,run], these positions along the middle axis.
SharedWeights TakeFrom(SharedWeights source, int64_t size, int64_t run,
                       std::vector<int64_t> positions);

// Each part is `blocks` runs of elements; takes a run from each in turn. None is empty.
SharedWeights JoinOf(std::vector<SharedWeights> parts, int64_t blocks);

// `op` of operands of one size, in float32.
SharedWeights MapOf(MapOp op, std::vector<SharedWeights> operands);

}  // namespace runnel
