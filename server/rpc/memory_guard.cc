#include "server/rpc/memory_guard.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "server/rpc/call.h"
#include "server/rpc/call_load.h"
#include "server/rpc/sockets.h"

namespace runnel {
namespace {

// Faster than memory can come in from the network.
constexpr int64_t kIntakeBytesInMicrosecond = 4000;
constexpr std::chrono::microseconds kShortestWatch{2000};
constexpr std::chrono::microseconds kLongestWatch{500'000};
constexpr std::chrono::milliseconds kReclaimInterval{100};
// A client that takes no message for this long is not reading.
constexpr std::chrono::seconds kLongestWrite{2};
// Even a full server keeps one part in this of its memory for idle plans.
constexpr int64_t kKeptPlansShare = 32;
// Up to one part in this may be only what malloc keeps.
constexpr int64_t kSlackShare = 8;
constexpr std::chrono::seconds kCalmTrimInterval{1};

}  // namespace

MemoryGuard::MemoryGuard(ProtocolHost& host)
    : host_(host),
      budget_(*host.scheduler.memory()),
      thread_([this](const std::stop_token& stop) { Watch(stop); }) {}

void MemoryGuard::Watch(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "runnel-memory");
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stop.stop_requested()) {
    budget_.Measure();
    if (budget_.resident() > budget_.At(MemoryLevel::kCutCalls)) {
      CutLargestCalls();
    } else {
      resident_at_cuts_ = 0;
    }
    // A load that was refused is tried again once there is room.
    const int64_t loads_refused = budget_.refusals(Work::kLoad);
    if (std::exchange(loads_refused_, loads_refused) != loads_refused) Reclaim(/*everything=*/true);
    if (budget_.Room(MemoryLevel::kReclaim) < 0 && Clock::now() >= next_reclaim_) {
      Reclaim(/*everything=*/false);
      CutCallsThatDoNotRead();
      next_reclaim_ = Clock::now() + kReclaimInterval;
    }
    if (budget_.other_growth() > budget_.limit() / kSlackShare && Clock::now() >= next_trim_) {
      budget_.Trim();
      next_trim_ = Clock::now() + kCalmTrimInterval;
    }
    const std::chrono::microseconds to_fill(
        (budget_.At(MemoryLevel::kCutCalls) - budget_.resident()) / kIntakeBytesInMicrosecond);
    stopped.wait_for(lock, stop, std::clamp(to_fill, kShortestWatch, kLongestWatch),
                     [] { return false; });
  }
}

void MemoryGuard::Reclaim(bool everything) {
  const int64_t fitting = budget_.held(MemoryUse::kPlans) + budget_.Room(MemoryLevel::kReclaim);
  host_.scheduler.ShrinkPlansTo(everything ? 0
                                           : std::max(fitting, budget_.limit() / kKeptPlansShare));
  // A stream that comes back for such a model is lost without it, so these go only when they are
  // what keeps new streams out, and not for a passing flood.
  if (everything || budget_.RoomAtRest(MemoryLevel::kNewStreams) < budget_.limit() / kSlackShare)
    host_.catalog.ReleaseUnused();
  budget_.Trim();
}

void MemoryGuard::CutCallsThatDoNotRead() {
  if (host_.scheduler.statistics().queued_bytes < budget_.large_bytes()) return;
  const Clock::time_point overdue = Clock::now() - kLongestWrite;
  host_.calls.Cut(
      [&](std::span<CallLoad> calls) {
        for (CallLoad& call : calls) {
          if (call.writing_since > overdue) call.queued_bytes = 0;
        }
        return ChooseCuts(calls, {}, -budget_.Room(MemoryLevel::kReclaim));
      },
      [&] {
        return budget_.Refuse(Work::kCall, "the answers that this call has not read",
                              "read answers while sending, and resume from the last checkpoint");
      });
}

void MemoryGuard::CutLargestCalls() {
  // What the last cuts free may be enough. Until that shows, only further growth calls for more.
  const bool pending = host_.calls.cuts_pending();
  if (budget_.Trim() && !pending) resident_at_cuts_ = 0;
  if (budget_.resident() <=
      std::max(budget_.At(MemoryLevel::kCutCalls), resident_at_cuts_ + budget_.limit() / 100))
    return;
  resident_at_cuts_ = budget_.resident();
  const Intake intake{.bytes = budget_.other_growth() - host_.scheduler.statistics().queued_bytes,
                      .received_by_port = BytesReceivedByPeerPort()};
  host_.calls.Cut(
      [&](std::span<CallLoad> calls) {
        budget_.Measure();
        const int64_t resident = budget_.resident();
        if (resident <= budget_.limit()) SpareSteadyCalls(calls);
        return ChooseCuts(calls, intake, resident - budget_.At(MemoryLevel::kAfterCuts));
      },
      [&] { return NoMemoryForMessages(budget_); });
}

}  // namespace runnel
