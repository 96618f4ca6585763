// Takes a recording through the server's stream layer, with no server.
#pragma once

#include <memory>

#include "cli/common/progress.h"
#include "cli/inputs/recording.h"
#include "cli/outputs/results.h"
#include "server/streams/served_model.h"

namespace runnel {

// Stops at the first error, which `results` keeps. Counts chunks in `progress`.
void RunLocally(const std::shared_ptr<const ServedModel>& model, const Recording& recording,
                int threads, Results& results, Progress& progress);

}  // namespace runnel
