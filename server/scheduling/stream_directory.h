// The open streams as an operator sees them: whose they are, and what has gone wrong with them.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/clock.h"
#include "server/scheduling/incidents.h"
#include "server/scheduling/stream_status.h"

namespace runnel {

class Dispatcher;
struct Stream;

// The part of a Stream that is kept for the directory.
struct Listing {
  // A copy of its memory's, which any thread may read.
  uint64_t Position() { return std::atomic_ref(position).load(std::memory_order_relaxed); }
  void SetPosition(uint64_t to) { std::atomic_ref(position).store(to, std::memory_order_relaxed); }

  // Fixed at open. No two streams have the same `opened`.
  std::string model;
  int64_t version = 0;
  std::string label;
  std::string caller;
  Clock::time_point opened;
  // Guarded by the directory's lock. Null until there is one.
  std::unique_ptr<Failures> failures;
  uint64_t position = 0;
};

// Has a lock of its own, which no chunk that succeeds takes. A list holds that, and the
// dispatcher's, for a slice of streams at a time. Safe to use from any thread.
class StreamDirectory {
 public:
  StreamDirectory(Dispatcher& dispatcher, Incidents& incidents)
      : dispatcher_(dispatcher), incidents_(incidents) {}

  void Add(const std::shared_ptr<Stream>& stream);
  void Remove(const Stream& stream);
  // The first is an incident. A request that only fails behind another does not count, and neither
  // does a cancellation. The numbers are as in Failures.
  void NoteFailure(Stream& stream, const absl::Status& error, uint64_t sequence = 0,
                   uint64_t expected = 0);

  // At most `most` streams, which must be above 0, of those opened after `after`.
  StreamPage List(const StreamFilter& filter, Clock::time_point after, size_t most);

 private:
  using Slice = std::vector<std::shared_ptr<Stream>>;

  // Unset past the last stream. Moves `after` on.
  std::optional<Slice> NextSlice(const StreamFilter& filter, Clock::time_point& after);
  StreamStatus StatusOf(Listing& listing, const Backlog& backlog);

  Dispatcher& dispatcher_;
  Incidents& incidents_;
  // Lists take turns, so that any number of them use one core.
  std::mutex list_mutex_;
  std::mutex mutex_;
  std::map<Clock::time_point, std::shared_ptr<Stream>> streams_;
  Clock::time_point last_opened_ = Clock::time_point::min();
};

}  // namespace runnel
