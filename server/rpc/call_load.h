// How much memory calls hold, and which of them must end when it runs out.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "server/memory/budget.h"
#include "server/streams/request.h"

namespace runnel {

struct CallLoad {
  // Requests not yet answered, and answers not yet written.
  int64_t queued_bytes = 0;
  int64_t bytes_read = 0;
  int64_t messages_read = 0;
  // Whether the client may be sending more.
  bool receiving = true;
  int peer_port = 0;
  Clock::time_point accepted;
  // When the write in flight began, if there is one.
  Clock::time_point writing_since = Clock::time_point::max();
};

// What the server knows of the memory that gRPC holds for messages that have not arrived whole.
struct Intake {
  // At most, for all calls together.
  int64_t bytes = 0;
  // See BytesReceivedByPeerPort.
  std::map<int, int64_t> received_by_port;
};

// The places in `calls` of those to end so as to free `excess` bytes: the ones that hold most, and
// among equals the least established. A call that holds next to nothing is never chosen.
//
// gRPC does not say whose messages it is gathering. So the intake is shared evenly among the calls
// on connections that have received much more than their calls have read.
std::vector<size_t> ChooseCuts(std::span<const CallLoad> calls, const Intake& intake,
                               int64_t excess);

// Clears `receiving` in the calls that have so far sent many messages, and small ones.
void SpareSteadyCalls(std::span<CallLoad> calls);

// Ends a call.
absl::Status NoMemoryForMessages(MemoryBudget& budget);

}  // namespace runnel
