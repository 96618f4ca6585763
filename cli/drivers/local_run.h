// Takes a recording through the server's stream layer, with no server.
#pragma once

#include <memory>

#include "cli/common/progress.h"
#include "cli/inputs/recording.h"
#include "cli/outputs/results.h"
#include "pipeline/served_model.h"

namespace runnel {

// Stops at the first error, which `results` keeps. Counts chunks in `progress`. Stream `i` draws
// its random numbers from `seed + i`.
void RunLocally(const std::shared_ptr<const ServedModel>& model, const Recording& recording,
                uint64_t seed, int threads, Results& results, Progress& progress);

}  // namespace runnel
