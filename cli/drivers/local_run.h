// Takes recordings through the server's stream layer, with no server.
#pragma once

#include <cstdint>
#include <memory>

#include "cli/drivers/jobs.h"
#include "pipeline/served_model.h"

namespace runnel {

// A job stops at its first error. Stream `i` draws its random numbers from `seed + i`.
void RunLocally(const std::shared_ptr<const ServedModel>& model, Jobs& jobs, uint64_t seed,
                int threads);

}  // namespace runnel
