// The streams that wait for a turn, and the order in which they get one.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "server/scheduling/intrusive_queue.h"
#include "server/scheduling/model_queue.h"
#include "server/scheduling/stream.h"

namespace runnel {

// Models take turns, a batch each.
class Rota {
 public:
  int64_t size() const { return size_; }
  int64_t woken() const { return woken_; }

  void Push(Stream& stream);
  // Puts streams of one model in `turns`, which must be empty. The rota must not be.
  void Take(const BatchBounds& bounds, std::vector<Turn>& turns);
  // Adds streams of the same model, if there are any and they fit.
  void TopUp(const BatchBounds& bounds, std::vector<Turn>& turns);

 private:
  struct Seat {
    ModelQueue queue;
    // Whether it is in `waiting_`, where TopUp may leave it empty.
    bool listed = false;
    Seat* next = nullptr;
  };

  void Fill(ModelQueue& queue, const BatchBounds& bounds, std::vector<Turn>& turns);

  // By Stream::group. A deque, since `waiting_` points into it.
  std::deque<Seat> seats_;
  IntrusiveQueue<Seat> waiting_;
  // Over all seats.
  int64_t size_ = 0;
  int64_t woken_ = 0;
};

// Established streams go ahead of the others, so that a spike of newcomers delays only itself.
class ReadyQueue {
 public:
  int64_t size() const { return established_.size() + others_.size(); }

  void Push(Stream& stream);
  // Puts streams of one model in `turns`, which must be empty. The queue must not be.
  void Take(const BatchBounds& bounds, std::vector<Turn>& turns);

 private:
  bool OthersAreDue(const BatchBounds& bounds) const;

  Rota established_;
  Rota others_;
  // Batches for which the others have waited.
  int passed_over_ = 0;
};

}  // namespace runnel
