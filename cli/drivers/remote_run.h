// Sends recordings to a service.
#pragma once

#include <absl/status/status.h>

#include "cli/drivers/jobs.h"
#include "client/cpp/client.h"

namespace runnel {

struct RemotePlan {
  // Chunks a second for each stream. Zero is flat out.
  double rate = 0;
  // Files of a folder that are under way at once. All streams of one file always are.
  int files = 64;
  bool to_files = false;
};

// Fails only if the service cannot be used at all. Other errors are their jobs'.
absl::Status RunRemotely(const client::Client& client, client::StreamOptions options, Jobs& jobs,
                         const RemotePlan& plan);

}  // namespace runnel
