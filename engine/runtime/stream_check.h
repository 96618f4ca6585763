// A second opinion on the proof that a model can be streamed.
#pragma once

#include "engine/analysis/analysis.h"
#include "engine/plan/weight_store.h"

namespace runnel {

// Runs two short chunks with the carried state, and the file's own graph over both at once. Throws
// ModelError if they differ. Does nothing for a model that carries no hidden state along time.
void CheckStreaming(const Analysis& analysis, const ModelOptions& options, WeightStore& weights);

}  // namespace runnel
