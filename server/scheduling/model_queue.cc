#include "server/scheduling/model_queue.h"

#include <algorithm>

namespace runnel {
namespace {

// A guess at its next turn, in multiply-adds.
int64_t Cost(const Stream& stream) {
  return std::max(stream.multiply_adds, stream.blank || stream.ending ? stream.memory_cost : 0);
}

// One thread's share of `ready` streams, in whole steps: 48 of 70, for two threads and a step
// of 16.
int64_t ShareOf(int64_t ready, const BatchBounds& bounds) {
  const int64_t steps = (ready - 1) / (bounds.threads * bounds.step) + 1;
  return std::min(steps * bounds.step, bounds.streams);
}

// A batch as it fills.
class Filling {
 public:
  Filling(const BatchBounds& bounds, int64_t waiting, std::vector<Turn>& turns)
      : bounds_(bounds), share_(ShareOf(std::ssize(turns) + waiting, bounds)), turns_(turns) {
    for (const Turn& turn : turns) multiply_adds_ += Cost(*turn.stream);
  }

  bool full() const {
    const int64_t size = std::ssize(turns_);
    return size >= share_ || (multiply_adds_ >= bounds_.multiply_adds && size % bounds_.step == 0);
  }

  void TakeFrom(IntrusiveQueue<Stream>& queue) {
    while (!queue.empty() && !full()) {
      Stream& stream = queue.Pop();
      multiply_adds_ += Cost(stream);
      turns_.push_back({&stream});
    }
  }

 private:
  const BatchBounds& bounds_;
  const int64_t share_;
  std::vector<Turn>& turns_;
  int64_t multiply_adds_ = 0;
};

}  // namespace

void ModelQueue::Push(Stream& stream) {
  (stream.turns_in_a_row > 0 ? backlogged_ : woken_).Push(stream);
}

void ModelQueue::Fill(const BatchBounds& bounds, std::vector<Turn>& turns) {
  if (size() == 0) return;
  Filling batch(bounds, size(), turns);
  if (batch.full()) return;
  // The two kinds share a batch only when it is too small to keep anyone waiting.
  const bool takes_both = size() <= 2 * bounds.step;
  const bool woken_go = !woken_.empty() && (backlogged_.empty() || !woken_went_last_);
  woken_went_last_ = woken_go;
  batch.TakeFrom(woken_go ? woken_ : backlogged_);
  if (takes_both) batch.TakeFrom(woken_go ? backlogged_ : woken_);
}

}  // namespace runnel
