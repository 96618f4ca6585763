#include "server/rpc/call_load.h"

#include <algorithm>
#include <chrono>
#include <functional>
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

// The likelier that a call is to blame for its share, the higher.
enum class Suspicion : uint8_t { kSteady, kSmallSoFar, kJustBegun, kOther };

Suspicion SuspicionOf(const CallLoad& call, const Shortage& shortage) {
  constexpr int64_t kManyMessages = 8;
  constexpr std::chrono::milliseconds kJustNow{500};
  if (call.queued_bytes >= kLeastCountedBytes) return Suspicion::kOther;
  // One small message says nothing, since it may only open a stream.
  if (call.messages_read > 1 && call.bytes_read < call.messages_read * kLeastCountedBytes) {
    return call.messages_read >= kManyMessages ? Suspicion::kSteady : Suspicion::kSmallSoFar;
  }
  // A flood can hold up a newcomer's next message, or its answer, for long.
  const bool is_new =
      shortage.now - call.accepted < kJustNow || call.accepted > shortage.short_since;
  return is_new && call.bytes_read < kLeastCountedBytes ? Suspicion::kJustBegun : Suspicion::kOther;
}

}  // namespace

std::vector<size_t> ChooseCuts(std::span<const CallLoad> calls, const Intake& intake,
                               Shortage shortage) {
  const std::vector<int64_t> bytes = EstimateBytes(calls, intake);
  std::map<int, int> calls_by_port;
  for (const CallLoad& call : calls) ++calls_by_port[call.peer_port];
  const auto is_spared = [&](const CallLoad& call) {
    return shortage.past_limit <= 0 && call.accepted > shortage.short_since &&
           calls_by_port[call.peer_port] > 1 &&
           SuspicionOf(call, shortage) == Suspicion::kJustBegun;
  };
  std::vector<size_t> order;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (bytes[i] >= kLeastCountedBytes && !is_spared(calls[i])) order.push_back(i);
  }
  std::ranges::sort(order, std::greater(), [&](size_t i) {
    const Suspicion suspicion = SuspicionOf(calls[i], shortage);
    const Clock::duration age = shortage.now - calls[i].accepted;
    return std::tuple(suspicion, bytes[i], suspicion == Suspicion::kJustBegun ? age : -age);
  });
  size_t count = 0;
  for (int64_t freed = 0; count < order.size(); freed += bytes[order[count++]]) {
    const bool steady = SuspicionOf(calls[order[count]], shortage) == Suspicion::kSteady;
    if (freed >= (steady ? shortage.past_limit : shortage.bytes)) break;
  }
  order.resize(count);
  return order;
}

absl::Status NoMemoryForMessages(MemoryBudget& budget) {
  return budget.Refuse(Work::kCall, "this call's messages",
                       "send less at a time, or call again later or on another replica");
}

}  // namespace runnel
