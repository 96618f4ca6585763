// Which server a stream that needs one asks next, and for what.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <string>

#include "client/cpp/backoff.h"
#include "runnel/v1/runnel.pb.h"

namespace runnel::client {

class Endpoint;
class Link;
class Pool;

struct Refusal {
  absl::Status error;
  // Whether the server would take the stream as an update that its user allows.
  bool updates = false;
};

struct Choice {
  // Null means to wait.
  Endpoint* endpoint = nullptr;
  v1::Accept accept = v1::ACCEPT_SAME_WEIGHTS;
};

// Ends when a server opens the stream, or when the stream need not move after all.
struct Search {
  // For a stream that is not being served. An error is final. Every server is asked for the
  // stream's own weights before any is asked for an update.
  absl::StatusOr<Choice> Choose(Pool& pool, const Link* home) const;

  // For the log: where the stream was, and why it leaves.
  std::string source;
  std::string reason;
  // Since when it has had no server, or no progress on the servers that it had.
  Clock::time_point since;
  Clock::time_point retry_at;
  Backoff backoff;
  // Until when its server wants it gone: for good in a drain.
  Clock::time_point notice_until;
  // By socket.
  std::map<std::string, Refusal> refusals;
  absl::Status last_error;
  int connections_tried = 0;
  // Where it has been offered, under what number and for what, and whether the Open has gone yet.
  Link* target = nullptr;
  uint64_t id = 0;
  v1::Accept accept = v1::ACCEPT_SAME_WEIGHTS;
  bool sent = false;
};

}  // namespace runnel::client
