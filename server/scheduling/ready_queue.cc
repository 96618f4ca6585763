#include "server/scheduling/ready_queue.h"

#include <algorithm>
#include <utility>

namespace runnel {
namespace {

// An established stream that needs more than this in a row has begun to flood.
constexpr int64_t kTurnsAhead = 32;
// The others still get one batch in 32, or every other one while they are few and not all behind.
constexpr int kBatchesAheadOfBacklogs = 31;
constexpr int kBatchesAheadOfFew = 1;

// A guess at its next turn, in multiply-adds.
int64_t Cost(const Stream& stream) {
  return std::max(stream.multiply_adds, stream.blank || stream.ending ? stream.memory_cost : 0);
}

}  // namespace

void Rota::Push(Stream& stream) {
  if (stream.group >= groups_.size()) groups_.resize(stream.group + 1);
  Group& group = groups_[stream.group];
  if (!std::exchange(group.listed, true)) waiting_.Push(group);
  (stream.turns_in_a_row > 0 ? group.backlogged : group.woken).Push(stream);
  ++size_;
  if (stream.turns_in_a_row == 0) ++woken_;
}

void Rota::Take(const BatchBounds& bounds, std::vector<Turn>& turns) {
  while (turns.empty()) {
    Group& group = waiting_.Pop();
    Fill(group, bounds, turns);
    group.listed = group.size() > 0;
    if (group.listed) waiting_.Push(group);
  }
}

void Rota::TopUp(const BatchBounds& bounds, std::vector<Turn>& turns) {
  const size_t group = turns.front().stream->group;
  if (group < groups_.size()) Fill(groups_[group], bounds, turns);
}

void Rota::Fill(Group& group, const BatchBounds& bounds, std::vector<Turn>& turns) {
  if (group.size() == 0) return;
  const bool woken_go =
      !group.woken.empty() && (group.backlogged.empty() || !group.woken_went_last);
  IntrusiveQueue<Stream>& first = woken_go ? group.woken : group.backlogged;
  IntrusiveQueue<Stream>& second = woken_go ? group.backlogged : group.woken;
  // The two kinds share a batch only when it is too small to keep anyone waiting.
  const int64_t available = group.size() <= 2 * bounds.step ? group.size() : first.size();
  const int64_t ready = std::ssize(turns) + group.size();
  const int64_t share = ((ready - 1) / (bounds.threads * bounds.step) + 1) * bounds.step;
  const int64_t most = std::min({std::ssize(turns) + available, share, bounds.streams});

  int64_t multiply_adds = 0;
  for (const Turn& turn : turns) multiply_adds += Cost(*turn.stream);
  while (std::ssize(turns) < most) {
    if (multiply_adds >= bounds.multiply_adds && std::ssize(turns) % bounds.step == 0) break;
    Stream& stream = (first.empty() ? second : first).Pop();
    multiply_adds += Cost(stream);
    turns.push_back({&stream});
    group.woken_went_last = woken_go;
    --size_;
    if (stream.turns_in_a_row == 0) --woken_;
  }
}

void ReadyQueue::Push(Stream& stream) {
  (stream.established && stream.turns_in_a_row < kTurnsAhead ? established_ : others_).Push(stream);
}

void ReadyQueue::Take(const BatchBounds& bounds, std::vector<Turn>& turns) {
  const bool few_woken = others_.woken() > 0 && others_.size() <= bounds.step;
  const int patience = few_woken ? kBatchesAheadOfFew : kBatchesAheadOfBacklogs;
  const int64_t others_before = others_.size();
  if (established_.size() == 0 || passed_over_ >= patience) {
    others_.Take(bounds, turns);
  } else {
    established_.Take(bounds, turns);
    // One full batch costs far less than two small ones.
    if (established_.size() == 0) others_.TopUp(bounds, turns);
  }
  passed_over_ = others_before > 0 && others_.size() == others_before ? passed_over_ + 1 : 0;
}

}  // namespace runnel
