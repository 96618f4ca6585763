// Sends a recording to a service, all of its streams at once.
#pragma once

#include "cli/common/progress.h"
#include "cli/inputs/recording.h"
#include "cli/outputs/results.h"
#include "client/cpp/client.h"

namespace runnel {

// Sends `rate` chunks a second for each stream, or flat out if that is zero. Stops at the first
// error, which `results` keeps. Counts chunks in `progress`. Given a seed, stream `i` has that plus
// `i`.
void RunRemotely(const client::Client& client, client::StreamOptions options,
                 const Recording& recording, double rate, Results& results, Progress& progress);

}  // namespace runnel
