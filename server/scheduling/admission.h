// Decides when the server is overloaded, and how many streams it can carry.
#pragma once

#include <chrono>
#include <cstdint>

#include "server/scheduling/limits.h"
#include "server/scheduling/load_history.h"

namespace runnel {

// Which streams are too many: the newest `share` of those that lag.
struct Cut {
  double share = 0;
  bool spares_established = true;
  // The delay is still short enough to be shared by all, while these look for another replica.
  bool may_stay = false;
};

// Refuses streams as soon as the server is overloaded, sheds the excess, and lets streams in again
// as room appears.
//
// The excess is what the streams send, less what the workers start. Say 4,000 streams send 30
// chunks a second each, and the workers start 99,000. Then 700 streams are too many, and a few more
// must go so that the rest can catch up. Flow control soon hides what is sent, since the server
// then reads only as fast as it works. So a stream's pace is what its client states, or else is
// measured while it shows, and remembered.
//
// Not thread-safe.
class Admission {
 public:
  static constexpr std::chrono::milliseconds kCheckInterval{50};
  // So few that lag are no overload: others still get their turns in time.
  static constexpr int64_t kFewStreams = 16;

  explicit Admission(const Limits& limits) : limits_(limits), allowed_(limits.streams) {}

  // Whether one more stream may open.
  bool Admit(int64_t open);
  Cut Check(const Load& load);
  // A cut leaves this many streams.
  void Hold(int64_t open);

  int64_t allowed() const { return allowed_; }
  bool overloaded() const;

 private:
  // Since the last check that did not find the server strained.
  struct Strain {
    int64_t checks = 0;
    Seconds duration{0};
    // The same, until there has been a cut.
    int64_t checks_since_cut = 0;
    Seconds since_cut{0};
    // For how long the pace has not accounted for it, and the last guess at how far off that is.
    Seconds unexplained{0};
    double guess = 0;
  };

  bool Strained(const Load& load) const;
  void MeasureCalmPace();
  void MeasureStrainedPace(const Load& load);
  bool QueuesShrink() const;
  void MeasureWork(const Load& load);
  void GuessPace(const Load& load, const MeanLoad& served);
  // The share of the workers' time that is kept free, for streams to catch up in.
  double Margin() const;
  Cut Judge(const Load& load);
  void Relax(const Load& load);

  Limits limits_;
  LoadHistory history_;
  Strain strain_;
  int64_t calm_checks_ = 0;
  bool throttled_lately_ = false;
  // Requests a second: from the mean stream, and the most that the workers can start.
  double pace_ = 0;
  double capacity_ = 0;
  // By how much the mean stream's answers trail its pace.
  Seconds behind_{0};

  // From a cut until no one is being turned away.
  bool holding_ = false;
  int64_t allowed_;
  // While holding: the most streams until the next check.
  int64_t next_step_ = 0;
  Seconds since_refusal_{0};
};

}  // namespace runnel
