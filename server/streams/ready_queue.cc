#include "server/streams/ready_queue.h"

#include <algorithm>

namespace runnel {

void ReadyQueue::Push(Stream& stream, bool backlogged) {
  if (stream.group >= groups_.size()) groups_.resize(stream.group + 1);
  Group& group = groups_[stream.group];
  if (group.size() == 0) waiting_.Push(group);
  (backlogged ? group.backlogged : group.woken).Push(stream);
  ++size_;
}

void ReadyQueue::Take(const BatchBounds& bounds, std::vector<Turn>& turns) {
  Group& group = waiting_.Pop();
  group.woken_went_last =
      !group.woken.empty() && (group.backlogged.empty() || !group.woken_went_last);
  IntrusiveQueue<Stream>& first = group.woken_went_last ? group.woken : group.backlogged;
  IntrusiveQueue<Stream>& second = group.woken_went_last ? group.backlogged : group.woken;
  // The two kinds share a batch only when it is too small to keep anyone waiting.
  const int64_t available = group.size() <= 2 * bounds.step ? group.size() : first.size();
  const int64_t share = ((group.size() - 1) / (bounds.threads * bounds.step) + 1) * bounds.step;
  const int64_t most = std::min({available, share, bounds.streams});

  int64_t multiply_adds = 0;
  for (int64_t taken = 0; taken < most; ++taken) {
    if (multiply_adds >= bounds.multiply_adds && taken % bounds.step == 0) break;
    Stream& stream = (first.empty() ? second : first).Pop();
    multiply_adds += stream.multiply_adds;
    turns.push_back({&stream});
    --size_;
  }
  if (group.size() > 0) waiting_.Push(group);
}

}  // namespace runnel
