// All that the client keeps for one stream.
#pragma once

#include <condition_variable>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "client/cpp/backoff.h"
#include "client/cpp/client.h"
#include "client/cpp/journal.h"

namespace runnel::client {

class Link;

// Guarded by the router's mutex.
struct Session {
  explicit Session(const StreamOptions& options)
      : journal(options), max_ahead(options.max_ahead), on_result(options.on_result) {}

  Journal journal;
  const int max_ahead;
  const std::function<void(absl::StatusOr<Result>)> on_result;

  // Answers for Receive, and the number on their way to `on_result`.
  std::deque<absl::StatusOr<Result>> answers;
  int callbacks_due = 0;
  // Set once the stream is over: OK if it was closed.
  std::optional<absl::Status> ending;
  std::condition_variable changed;

  // The call that carries the stream, if any, and its number there.
  Link* link = nullptr;
  uint64_t id = 0;
  bool queued_to_write = false;
  // Closed by a server for being idle. It opens again when there is something to send.
  bool parked = false;

  // The search for a server, which ends when the stream makes progress.
  std::optional<Clock::time_point> searching_since;
  Clock::time_point retry_at;
  Backoff backoff;
  std::set<std::string> refused_by;
  absl::Status last_error;
};

}  // namespace runnel::client
