#include "server/scheduling/ready_queue.h"

#include <utility>

namespace runnel {
namespace {

// An established stream that needs more than this in a row has begun to flood.
constexpr int64_t kTurnsAhead = 32;
// The others still get one batch in 32, or every other one while they are few and not all behind.
constexpr int kBatchesAheadOfBacklogs = 31;
constexpr int kBatchesAheadOfFew = 1;

}  // namespace

void Rota::Push(Stream& stream) {
  if (stream.group >= seats_.size()) seats_.resize(stream.group + 1);
  Seat& seat = seats_[stream.group];
  if (!std::exchange(seat.listed, true)) waiting_.Push(seat);
  const int64_t woken_before = seat.queue.woken();
  seat.queue.Push(stream);
  ++size_;
  woken_ += seat.queue.woken() - woken_before;
}

void Rota::Take(const BatchBounds& bounds, std::vector<Turn>& turns) {
  while (turns.empty()) {
    Seat& seat = waiting_.Pop();
    Fill(seat.queue, bounds, turns);
    seat.listed = seat.queue.size() > 0;
    if (seat.listed) waiting_.Push(seat);
  }
}

void Rota::TopUp(const BatchBounds& bounds, std::vector<Turn>& turns) {
  const size_t group = turns.front().stream->group;
  if (group < seats_.size()) Fill(seats_[group].queue, bounds, turns);
}

void Rota::Fill(ModelQueue& queue, const BatchBounds& bounds, std::vector<Turn>& turns) {
  const int64_t size_before = queue.size();
  const int64_t woken_before = queue.woken();
  queue.Fill(bounds, turns);
  size_ -= size_before - queue.size();
  woken_ -= woken_before - queue.woken();
}

void ReadyQueue::Push(Stream& stream) {
  (stream.established && stream.turns_in_a_row < kTurnsAhead ? established_ : others_).Push(stream);
}

bool ReadyQueue::OthersAreDue(const BatchBounds& bounds) const {
  const bool few_woken = others_.woken() > 0 && others_.size() <= bounds.step;
  return passed_over_ >= (few_woken ? kBatchesAheadOfFew : kBatchesAheadOfBacklogs);
}

void ReadyQueue::Take(const BatchBounds& bounds, std::vector<Turn>& turns) {
  const int64_t others_before = others_.size();
  if (established_.size() == 0 || OthersAreDue(bounds)) {
    others_.Take(bounds, turns);
  } else {
    established_.Take(bounds, turns);
    // One full batch costs far less than two small ones.
    if (established_.size() == 0) others_.TopUp(bounds, turns);
  }
  const bool passed_over = others_before > 0 && others_.size() == others_before;
  passed_over_ = passed_over ? passed_over_ + 1 : 0;
}

}  // namespace runnel
