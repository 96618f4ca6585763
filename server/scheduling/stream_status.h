// What a list of streams is asked for, and what it tells.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/clock.h"

namespace runnel {

// What is empty or false lets all through.
struct StreamFilter {
  std::string model;
  std::string part_of_label;
  std::function<bool(const std::string& caller)> takes_caller;
  bool failing = false;
  bool lagging = false;
};

struct Backlog {
  // Requests that have no answer.
  int64_t queued = 0;
  // How long the oldest has waited or, if longer, how long a recent one waited to start.
  Clock::duration lag{};
  Clock::duration idle{};
};

struct Failures {
  int64_t count = 0;
  // The last: its number, the number that the stream then expected, and when it came.
  absl::Status error;
  uint64_t sequence = 0;
  uint64_t expected = 0;
  Clock::time_point time;
};

struct StreamStatus {
  std::string model;
  int64_t version = 0;
  std::string label;
  std::string caller;
  Clock::time_point opened;
  uint64_t position = 0;
  Backlog backlog;
  Failures failures;
};

struct StreamPage {
  // Oldest first.
  std::vector<StreamStatus> streams;
  // Set if there are more: what to list them after.
  std::optional<Clock::time_point> last;
};

}  // namespace runnel
