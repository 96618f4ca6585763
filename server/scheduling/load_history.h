// What the server has lately been asked to do, and what it did.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>

namespace runnel {

using Seconds = std::chrono::duration<double>;

// What happened between two checks.
struct Load {
  void CountSubmitted(std::optional<float> stated_pace);

  Seconds elapsed{0};
  // The workers' mean time in use.
  Seconds busy{0};
  // Whether the threads that run chunks always had more to do.
  bool saturated = false;
  // Whether a call was not read for lack of room, so that its client may have had more to send.
  bool throttled = false;
  // Whether a stream was resumed, which first sends all that it has missed.
  bool resumed = false;
  // Streams, at the end. See Stream::established.
  int64_t open = 0;
  int64_t established = 0;
  // Streams whose chunks wait long, and the turns that they got.
  int64_t lagging = 0;
  int64_t turns = 0;
  // Requests, but for checkpoints.
  int64_t submitted = 0;
  int64_t begun = 0;
  int64_t begun_late = 0;
  // Of those submitted: the ones whose client states a pace, and the time that they take at that
  // pace; and those whose client states that its streams send no more.
  int64_t paced = 0;
  Seconds paced_time{0};
  int64_t left_over = 0;
};

// Several checks together. A flag is set if it was in any.
struct MeanLoad {
  // Requests a second.
  double submitted = 0;
  double begun = 0;
  double begun_late = 0;
  double submitted_by_each = 0;
  // Begun without delay, for each stream that does not lag.
  double on_time_for_each = 0;
  // If nearly all requests state one. It is their harmonic mean, which no few can raise much.
  std::optional<double> stated_pace;
  // Whether nearly all are left over.
  bool ebbing = false;
  double utilization = 0;
  // At least 1. Streams that ended during a check count for half of it.
  double open = 0;
  bool saturated = false;
  bool throttled = false;
  bool resumed = false;
};

class LoadHistory {
 public:
  // About a second.
  static constexpr int64_t kChecks = 20;

  void Add(const Load& load);
  // Of that many, or of all if there are fewer. There must be one.
  MeanLoad Last(int64_t checks) const;
  MeanLoad LaterHalf(int64_t checks) const;

 private:
  // Newest first.
  std::deque<Load> loads_;
};

}  // namespace runnel
