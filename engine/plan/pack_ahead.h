// For a model that will compile more plans after it has loaded. It cannot drop its weights, and
// should not keep them twice.
#pragma once

#include <vector>

#include "engine/model_options.h"
#include "engine/plan/weight_store.h"
#include "engine/program/program.h"

namespace runnel {

// Packs the matrices of `program`, as its plan would. Wherever the packed
// form loses nothing, the pool reads them from there from now on. Later plans share the result for
// as long as the caller holds it. Throws ModelError.
std::vector<SharedPacked> PackAhead(const Program& program, const ModelOptions& options,
                                    WeightStore& store);

}  // namespace runnel
