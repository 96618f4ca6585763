// The streams that wait for a turn, and the order in which they get one.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "server/scheduling/intrusive_queue.h"
#include "server/scheduling/stream.h"

namespace runnel {

struct BatchBounds {
  int64_t streams = 0;
  // Checked after every `step` streams, since the engine does best with whole vectors of them.
  int64_t multiply_adds = 0;
  int64_t step = 1;
  // Threads that share the queue. Each takes its share of a burst, rather than one taking it all.
  int64_t threads = 1;
};

// Models take turns. Within a model, streams that have just woken queue apart from those that work
// through a backlog, so that a client who floods does not stand in front of one who keeps pace.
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
  struct Group {
    int64_t size() const { return woken.size() + backlogged.size(); }

    IntrusiveQueue<Stream> woken;
    IntrusiveQueue<Stream> backlogged;
    // The kinds alternate, so that neither starves.
    bool woken_went_last = false;
    // Whether it is in `waiting_`, where TopUp may leave it empty.
    bool listed = false;
    Group* next = nullptr;
  };

  void Fill(Group& group, const BatchBounds& bounds, std::vector<Turn>& turns);

  // By Stream::group. A deque, since `waiting_` points into it.
  std::deque<Group> groups_;
  IntrusiveQueue<Group> waiting_;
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
  Rota established_;
  Rota others_;
  // Batches for which the others have waited.
  int passed_over_ = 0;
};

}  // namespace runnel
