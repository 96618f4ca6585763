// Decides whether workers should wait for fuller batches.
#pragma once

#include <atomic>
#include <cstdint>

#include "server/scheduling/request.h"

namespace runnel {

// Streams that keep their own pace arrive one by one, and each would pay for a batch, a write and a
// wake-up of its own. Waiting saves that, and does not slow them. It would slow a stream that sends
// as soon as it is answered, so there is no waiting while such streams are more than a few.
//
// With a bound of 3 ms, 1,000 streams of 32 ms chunks run 90 at a time. 30 such streams do not
// wait.
class BatchWait {
 public:
  // Zero never waits.
  explicit BatchWait(Clock::duration bound) : bound_(bound) {}

  // A stream has work after `idle` with none. For one thread at a time.
  void NoteArrival(Clock::duration idle, Clock::time_point now);

  // When to run what has just become ready: at most the bound after the last batches began, and so
  // after any of it came. Safe to call from any thread.
  Clock::time_point NextStart(Clock::time_point now);

 private:
  const Clock::duration bound_;
  Clock::time_point counted_from_;
  int64_t paced_ = 0;
  int64_t eager_ = 0;
  // Until when the last count holds, if it was for waiting.
  std::atomic<Clock::time_point> waits_until_{};
  std::atomic<Clock::time_point> last_start_{};
};

}  // namespace runnel
