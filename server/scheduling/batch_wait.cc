#include "server/scheduling/batch_wait.h"

#include <algorithm>

namespace runnel {
namespace {

// In bounds: how long a count runs, and how long a stream with a pace of its own is idle at least.
constexpr int kWaitsInACount = 16;
constexpr int kWaitsInAPause = 2;
// A wait that gathers fewer saves too little.
constexpr int64_t kFewestGathered = 4;
constexpr int64_t kPacedForEachEager = 8;

}  // namespace

void BatchWait::NoteArrival(Clock::duration idle, Clock::time_point now) {
  if (bound_ == Clock::duration::zero()) return;
  ++(idle >= kWaitsInAPause * bound_ ? paced_ : eager_);
  const int64_t waits = (now - counted_from_) / bound_;
  if (waits < kWaitsInACount) return;
  const bool pays = paced_ >= kFewestGathered * waits && paced_ >= kPacedForEachEager * eager_;
  waits_until_ = pays ? now + 2 * kWaitsInACount * bound_ : now;
  counted_from_ = now;
  paced_ = eager_ = 0;
}

Clock::time_point BatchWait::NextStart(Clock::time_point now) {
  if (now >= waits_until_.load()) return now;
  const Clock::time_point last = last_start_;
  // Another worker is waiting already.
  if (last > now) return last;
  return last_start_ = std::max(now, last + bound_);
}

}  // namespace runnel
