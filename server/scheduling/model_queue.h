// The ready streams of one model, and how many of them make a batch.
#pragma once

#include <cstdint>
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

// Streams that have just woken queue apart from those that work through a backlog, so that a client
// who floods does not stand in front of one who keeps pace. The kinds alternate, so that neither
// starves.
class ModelQueue {
 public:
  int64_t size() const { return woken_.size() + backlogged_.size(); }
  int64_t woken() const { return woken_.size(); }

  void Push(Stream& stream);
  // Moves streams to the end of `turns`, while they fit there.
  void Fill(const BatchBounds& bounds, std::vector<Turn>& turns);

 private:
  IntrusiveQueue<Stream> woken_;
  IntrusiveQueue<Stream> backlogged_;
  bool woken_went_last_ = false;
};

}  // namespace runnel
