#include "server/rpc/memory_guard.h"

#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>
#include <span>
#include <utility>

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
constexpr std::chrono::seconds kTidyInterval{1};
// A client that takes no message for this long is not reading.
constexpr std::chrono::seconds kLongestWrite{2};
constexpr std::chrono::seconds kQuietConnection{5};
// Enough to cover the whole limit.
constexpr int64_t kMostTimes = 16;
// Even a full server keeps one part in this of its memory for idle plans.
constexpr int64_t kKeptPlansShare = 32;
// Up to one part in this may be what malloc and idle connections keep.
constexpr int64_t kSlackShare = 8;

// Returns false once asked to stop.
bool Sleep(const std::stop_token& stop, std::chrono::microseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

// A time in which messages are refused for lack of memory, with no long pause.
class ShortSpell {
 public:
  // `refusals` are all so far.
  void Observe(int64_t refusals, Clock::time_point now) {
    if (std::exchange(refusals_, refusals) != refusals) {
      since_ = std::min(since_, observed_);
      over_at_ = now + kPause;
    } else if (now >= over_at_) {
      since_ = Clock::time_point::max();
    }
    observed_ = now;
  }
  Clock::time_point since() const { return since_; }

 private:
  static constexpr std::chrono::seconds kPause{5};

  int64_t refusals_ = 0;
  Clock::time_point observed_ = Clock::now();
  Clock::time_point since_ = Clock::time_point::max();
  Clock::time_point over_at_;
};

}  // namespace

MemoryGuard::MemoryGuard(ProtocolHost& host, int port)
    : host_(host),
      budget_(*host.scheduler.memory()),
      port_(port),
      watcher_([this](const std::stop_token& stop) { Watch(stop); }),
      reclaimer_([this](const std::stop_token& stop) { Reclaim(stop); }) {}

void MemoryGuard::Watch(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "runnel-memory");
  const int64_t most = budget_.At(MemoryLevel::kCutCalls);
  // Until what the last cuts freed has been given back, only further growth calls for more.
  int64_t cut_above = most;
  int64_t trims = 0;
  // Doubles while cuts do not stop the growth.
  int64_t times = 1;
  std::chrono::microseconds to_fill{0};
  ShortSpell spell;
  while (Sleep(stop, std::clamp(to_fill, kShortestWatch, kLongestWatch))) {
    if (host_.calls.cuts_pending()) trims = budget_.trims();
    spell.Observe(budget_.refusals(Work::kCall) + budget_.refusals(Work::kChunk), Clock::now());
    budget_.Measure();
    const int64_t resident = budget_.resident();
    // The first of those trims may have begun too early.
    if (resident <= most || budget_.trims() > trims + 1) {
      cut_above = most;
      times = 1;
    }
    if (resident > cut_above) {
      CutLargestCalls(times, spell.since());
      times = std::min(2 * times, kMostTimes);
      cut_above = resident + budget_.limit() / 100;
      trims = budget_.trims();
    }
    to_fill = std::chrono::microseconds((most - resident) / kIntakeBytesInMicrosecond);
  }
}

void MemoryGuard::CutLargestCalls(int64_t times, Clock::time_point short_since) {
  Intake intake;
  ForEachConnection(port_, [&](const Connection& connection) {
    intake.received_by_port[connection.peer_port] += connection.bytes_received;
  });
  host_.calls.Cut(
      [&](std::span<CallLoad> calls) {
        budget_.Measure();
        intake.bytes = budget_.other_growth() - host_.scheduler.statistics().queued_bytes;
        const int64_t resident = budget_.resident();
        return ChooseCuts(calls, intake,
                          {.bytes = times * (resident - budget_.At(MemoryLevel::kAfterCuts)),
                           .past_limit = resident - budget_.limit(),
                           .now = Clock::now(),
                           .short_since = short_since});
      },
      [&] { return NoMemoryForMessages(budget_); });
}

void MemoryGuard::Reclaim(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "runnel-reclaim");
  int64_t loads_refused = 0;
  Clock::time_point next_tidy;
  for (bool tight = false; Sleep(stop, tight ? kReclaimInterval : kLongestWatch);) {
    budget_.Measure();
    tight = budget_.Room(MemoryLevel::kReclaim) < 0;
    // A load that was refused is tried again once there is room.
    const int64_t refused = budget_.refusals(Work::kLoad);
    const bool load_waits = std::exchange(loads_refused, refused) != refused;
    const bool untidy =
        budget_.other_growth() > budget_.limit() / kSlackShare && Clock::now() >= next_tidy;
    if (untidy) next_tidy = Clock::now() + kTidyInterval;

    if (tight || load_waits) DropPlansAndModels(/*everything=*/load_waits);
    if (tight || load_waits || untidy) budget_.Trim();
    if (tight) CutSlowCalls();
    if (untidy && tight) CloseIdleConnections();
  }
}

void MemoryGuard::DropPlansAndModels(bool everything) {
  const int64_t fitting = budget_.held(MemoryUse::kPlans) + budget_.Room(MemoryLevel::kReclaim);
  host_.scheduler.ShrinkPlansTo(everything ? 0
                                           : std::max(fitting, budget_.limit() / kKeptPlansShare));
  // A stream that comes back for such a model is lost without it, so these go only when they are
  // what keeps new streams out, and not for a passing flood.
  if (everything || budget_.RoomAtRest(MemoryLevel::kNewStreams) < budget_.limit() / kSlackShare) {
    host_.catalog.ReleaseUnused();
  }
}

void MemoryGuard::CutSlowCalls() {
  const int64_t held =
      host_.scheduler.statistics().queued_bytes + budget_.held(MemoryUse::kWorking);
  if (held < budget_.large_bytes()) return;
  const Clock::time_point overdue = Clock::now() - kLongestWrite;
  host_.calls.Cut(
      [&](std::span<CallLoad> calls) {
        for (CallLoad& call : calls) {
          if (std::min(call.writing_since, call.arriving_since) > overdue) call.queued_bytes = 0;
        }
        return ChooseCuts(calls, {}, {.bytes = -budget_.Room(MemoryLevel::kReclaim)});
      },
      [&] {
        return budget_.Refuse(Work::kCall, "the answers that this call has not read",
                              "read answers while sending, and resume from the last checkpoint");
      });
}

// After a burst, gRPC keeps megabytes of read buffers for a connection until it is used or closed.
// A client connects again for its next call.
void MemoryGuard::CloseIdleConnections() {
  const std::set<int> in_use = host_.calls.PeerPorts();
  if (in_use.contains(0)) return;  // Some call's connection is unknown.
  ForEachConnection(port_, [&](const Connection& connection) {
    if (connection.bytes_received >= kLeastCountedBytes &&
        connection.quiet_for >= kQuietConnection && !in_use.contains(connection.peer_port)) {
      shutdown(connection.socket, SHUT_RDWR);
    }
  });
}

}  // namespace runnel
