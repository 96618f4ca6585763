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
  const int64_t steps = (group.size() - 1) / (bounds.threads * bounds.step) + 1;
  const int64_t most = std::min({group.size(), steps * bounds.step, bounds.streams});
  IntrusiveQueue<Stream>& first = group.backlog_first ? group.backlogged : group.woken;
  IntrusiveQueue<Stream>& second = group.backlog_first ? group.woken : group.backlogged;
  group.backlog_first = !group.backlog_first;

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
