// How much memory calls hold, and which of them must end when it runs out.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "server/memory/budget.h"
#include "server/scheduling/request.h"

namespace runnel {

struct CallLoad {
  // Requests not yet answered, and answers not yet written.
  int64_t queued_bytes = 0;
  int64_t bytes_read = 0;
  int64_t messages_read = 0;
  // Whether the client may be sending more.
  bool receiving = true;
  // Of its connection to the gRPC port: zero if that has none, and negative on the HTTP port.
  int peer_port = 0;
  Clock::time_point accepted;
  // When the write in flight began, if there is one.
  Clock::time_point writing_since = Clock::time_point::max();
  // On the HTTP port, a large body or message that has yet to end. `queued_bytes` includes it.
  int64_t arriving_bytes = 0;
  Clock::time_point arriving_since = Clock::time_point::max();
};

// What the server knows of the memory that gRPC holds for messages that have not arrived whole.
struct Intake {
  // At most, for all calls together.
  int64_t bytes = 0;
  // All that has come on the connections, by the peer's port.
  std::map<int, int64_t> received_by_port;
};

struct Shortage {
  // What should be freed, and the part of that which is past the limit itself.
  int64_t bytes = 0;
  int64_t past_limit = 0;
  Clock::time_point now;
  // Just before the first of the refusals that have lately followed each other.
  Clock::time_point short_since = Clock::time_point::max();
};

// The places in `calls` of those to end: the ones that hold most, and never one that holds next to
// nothing.
//
// gRPC does not say whose messages it is gathering. So the intake is shared evenly among the calls
// on connections that have received much more than their calls have read. Of those, the newest go
// first; then the ones so new that even a small message may be on its way; then those that have
// sent a few small messages; and last, only for what is past the limit, those that have sent many.
// A call that has joined others on their connection during the shortage did not cause it, so while
// it has sent little it is spared until the limit itself is passed.
std::vector<size_t> ChooseCuts(std::span<const CallLoad> calls, const Intake& intake,
                               Shortage shortage);

// Ends a call.
absl::Status NoMemoryForMessages(MemoryBudget& budget);

}  // namespace runnel
