// Lists the streams that are open on a service's replicas.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <vector>

#include "client/cpp/client.h"

namespace runnel::client {

// As in runnel.proto's ListStreamsRequest. What is empty or false lets all through.
struct StreamFilter {
  std::string model;
  std::string label;
  std::string caller;
  bool failing = false;
  bool lagging = false;
};

// As in runnel.proto.
struct StreamStatus {
  // The numeric address of its server.
  std::string replica;
  std::string model;
  int64_t version = 0;
  std::string label;
  std::string caller;
  double age_seconds = 0;
  double idle_seconds = 0;
  uint64_t position = 0;
  uint64_t queued = 0;
  double lag_seconds = 0;
  uint64_t failures = 0;
  // OK if it has had none.
  absl::Status last_error;
  double last_error_age_seconds = 0;
};

struct StreamList {
  // By replica, and then oldest first.
  std::vector<StreamStatus> streams;
  // One for each replica or host whose streams are missing, which its message names.
  std::vector<absl::Status> errors;
};

// Asks every address that the hosts resolve to, each once. A host's IPv6 addresses are taken for
// the same servers as its IPv4 ones, and are asked only if none of those answers.
StreamList ListStreams(const ClientOptions& options, const StreamFilter& filter = {});

}  // namespace runnel::client
