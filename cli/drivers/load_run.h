// Drives a service with many streams for a while, and measures its answers.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <span>
#include <vector>

#include "cli/drivers/latencies.h"
#include "client/cpp/client.h"

namespace runnel {

struct LoadPlan {
  int streams = 0;
  // Chunks a second for each stream, sent on schedule whether or not answers come. Zero is flat
  // out: each answer sends its stream's next chunk.
  double rate = 0;
  // Flat out, the chunks that each stream has under way.
  int ahead = 1;
  std::chrono::milliseconds warmup = std::chrono::seconds(1);
  std::chrono::milliseconds duration = std::chrono::seconds(10);
};

struct LoadReport {
  // Chunks answered within the duration; and over the whole test.
  int64_t chunks = 0;
  int64_t chunks_in_all = 0;
  // From the time for which each chunk was scheduled, so a late sender hides nothing.
  Latencies latencies;
  // Those of the results that came before their stream was first resumed, if it ever was.
  Latencies kept_latencies;
  // Scheduled chunks that were never sent, since the service was too far behind.
  int64_t unsent = 0;
  // Times that a stream went on with a new model.
  int64_t updates = 0;
  int64_t errors = 0;
  absl::Status first_error;
};

// Spreads the streams over `clients`. Each stream sends `chunks` round and round.
absl::StatusOr<LoadReport> RunLoad(std::span<const client::Client> clients,
                                   const client::StreamOptions& options,
                                   std::span<const client::Inputs> chunks, const LoadPlan& plan);

}  // namespace runnel
