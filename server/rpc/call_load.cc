#include "server/rpc/call_load.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

namespace runnel {
namespace {

// HTTP/2 and TLS add less than this to a message, with the window updates that go with it.
constexpr int64_t kFramingBytes = 128;

std::vector<int64_t> EstimateBytes(std::span<const CallLoad> calls, const Intake& intake) {
  std::map<int, int64_t> unread = intake.received_by_port;
  for (const CallLoad& call : calls) {
    if (const auto port = unread.find(call.peer_port); port != unread.end()) {
      port->second -= call.bytes_read + call.messages_read * kFramingBytes;
    }
  }
  const auto is_suspect = [&](const CallLoad& call) {
    const auto port = unread.find(call.peer_port);
    return call.receiving && (port == unread.end() || port->second >= kLeastCountedBytes);
  };
  const int64_t share =
      intake.bytes / std::max<int64_t>(std::ranges::count_if(calls, is_suspect), 1);
  std::vector<int64_t> bytes;
  bytes.reserve(calls.size());
  for (const CallLoad& call : calls) {
    bytes.push_back((call.queued_bytes >= kLeastCountedBytes ? call.queued_bytes : 0) +
                    (is_suspect(call) ? std::max<int64_t>(share, 0) : 0));
  }
  return bytes;
}

}  // namespace

std::vector<size_t> ChooseCuts(std::span<const CallLoad> calls, const Intake& intake,
                               int64_t excess) {
  const std::vector<int64_t> bytes = EstimateBytes(calls, intake);
  std::vector<size_t> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t i) {
    return std::tuple(bytes[i], -calls[i].messages_read, calls[i].accepted);
  });
  size_t count = 0;
  for (; count < order.size() && excess > 0 && bytes[order[count]] >= kLeastCountedBytes; ++count) {
    excess -= bytes[order[count]];
  }
  order.resize(count);
  return order;
}

void SpareSteadyCalls(std::span<CallLoad> calls) {
  constexpr int64_t kManyMessages = 8;
  for (CallLoad& call : calls) {
    if (call.messages_read >= kManyMessages &&
        call.bytes_read < call.messages_read * kLeastCountedBytes)
      call.receiving = false;
  }
}

absl::Status NoMemoryForMessages(MemoryBudget& budget) {
  return budget.Refuse(Work::kCall, "this call's messages",
                       "send less at a time, or call again later or on another replica");
}

}  // namespace runnel
