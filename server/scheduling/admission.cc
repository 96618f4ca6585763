#include "server/scheduling/admission.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace runnel {
namespace {

// One strained check is a burst.
constexpr int64_t kChecksToOverload = 2;
constexpr int64_t kChecksToMeasure = 4;
// Where streams were being served well, newcomers are the likely cause, and go first and fast if
// the excess is too large to be noise. Any other overload gets time to pass.
constexpr int64_t kChecksToQuickCut = 4;
constexpr double kClearExcess = 0.1;
constexpr Seconds kTimeToSlowCut{0.8};
// In multiples of Limits::shared_delay, which a small excess would take very long to reach.
constexpr int kLongestSharing = 10;
// A cut frees enough of the workers' time for the rest to catch up this soon, within these bounds.
constexpr Seconds kTimeToCatchUp{4};
constexpr double kLeastMargin = 0.03;
constexpr double kMostMargin = 0.1;

constexpr Seconds kMayFillWindows{0.5};
constexpr double kIdle = 0.5;
// Replays that flow control hides get this long. Then the pace is taken to be too low.
constexpr Seconds kPatience{2};
constexpr double kFirstGuess = 0.05;
constexpr double kLargestGuess = 1;

// Capacity shows only while the workers are saturated. Otherwise it is nearly what their share of
// time in use suggests, or more, since larger batches cost less for each stream. So it is taken to
// grow by 1% a second, which lets streams in to try it.
constexpr double kWeightOfOneCheck = 0.04;
constexpr double kComfortable = 0.95;
constexpr double kLeastUtilization = 0.001;
constexpr double kTrialGrowth = 1.0005;
constexpr int64_t kChecksToFill = 16;
// The longest pause between the tries of a client of 0.1.0.
constexpr Seconds kQuietToForget{2};

}  // namespace

bool Admission::Admit(int64_t open) {
  if (!overloaded() && open < (holding_ ? std::min(allowed_, next_step_) : allowed_)) return true;
  since_refusal_ = {};
  return false;
}

bool Admission::Strained(const Load& load) const {
  // With quicker turns than this, any stream that is sent in real time would keep up.
  const auto turn_for_each = load.elapsed * load.lagging / std::max<int64_t>(load.turns, 1);
  return limits_.overload_wait.count() > 0 && load.saturated && load.lagging >= kFewStreams &&
         turn_for_each >= limits_.overload_wait / 2.0;
}

Cut Admission::Check(const Load& load) {
  const bool strained = Strained(load);
  if (strained) {
    ++strain_.checks;
    ++strain_.checks_since_cut;
    strain_.duration += load.elapsed;
    strain_.since_cut += load.elapsed;
  } else {
    strain_ = {};
    // Without this check, which may have been a stall.
    if (calm_checks_ >= kChecksToMeasure) MeasureCalmPace();
  }
  calm_checks_ = strained ? 0 : calm_checks_ + 1;
  history_.Add(load);
  MeasureStrainedPace(load);
  MeasureWork(load);
  next_step_ = 0;
  if (strained) return Judge(load);
  Relax(load);
  return {};
}

void Admission::MeasureCalmPace() {
  const MeanLoad calm = history_.Last(calm_checks_);
  // A few streams that flood or replay say nothing of the rest.
  const double seen = calm.saturated ? calm.on_time_for_each : calm.submitted_by_each;
  // Nor do those that return, or that come only to be run at once, of the ones that still wait.
  const bool inflated = holding_ && (calm.resumed || calm.utilization < kIdle);
  pace_ = inflated ? std::min(pace_, seen) : seen;
}

void Admission::MeasureStrainedPace(const Load& load) {
  // Backlogs come faster than their streams' pace: after a resume, after flow control has let go,
  // and for a moment after a stall, which a new crowd has not been there for.
  const MeanLoad second = history_.Last(LoadHistory::kChecks);
  const bool hidden = std::exchange(throttled_lately_, second.throttled) || second.resumed;
  const std::optional<double> stated =
      history_.LaterHalf(std::max(strain_.checks, kChecksToMeasure)).stated_pace;
  // A guess is made only where what clients state has not accounted for the strain.
  if (stated && strain_.checks > 0 && strain_.guess == 0) {
    // After a cut, a client is catching up for the streams that return, which is not their pace.
    pace_ = holding_ ? std::min(pace_, *stated) : *stated;
    return;
  }
  if (hidden || load.lagging < kFewStreams) return;
  if ((load.established > 0 || holding_) && strain_.checks < kChecksToMeasure) return;
  // A client stops sending once a stream has many chunks unanswered, which hides its pace too.
  if (behind_ > kMayFillWindows && !QueuesShrink()) return;
  const int64_t checks = std::max<int64_t>(strain_.checks, 1);
  const double seen = std::min(history_.Last(checks).submitted_by_each,
                               history_.LaterHalf(checks).submitted_by_each);
  pace_ = load.throttled ? std::max(pace_, seen) : seen;
}

bool Admission::QueuesShrink() const {
  const MeanLoad lately = history_.Last(kChecksToMeasure);
  return lately.ebbing ||
         (!lately.throttled && lately.submitted < lately.begun * (1 - kLeastMargin));
}

void Admission::MeasureWork(const Load& load) {
  const auto begun = static_cast<double>(load.begun);
  // Workers run dry for a moment after a cut, while they read past the backlogs of those that went.
  if (calm_checks_ >= kChecksToMeasure) behind_ = {};
  // One client that sends as fast as it is answered saturates workers that have room for others.
  if (load.saturated && load.begun_late > 0) {
    const double seen = begun / load.elapsed.count();
    capacity_ = capacity_ == 0 ? seen : std::lerp(capacity_, seen, kWeightOfOneCheck);
  } else if (holding_) {
    const MeanLoad lately = history_.Last(kChecksToMeasure);
    const double at_least =
        kComfortable * lately.begun / std::max(lately.utilization, kLeastUtilization);
    capacity_ = std::max(capacity_ * kTrialGrowth, at_least);
  }
  if (const double demand = pace_ * static_cast<double>(load.open); demand > 0) {
    behind_ = std::max(behind_ + load.elapsed - Seconds(begun / demand), Seconds());
  }
}

// For an overload that the pace does not account for, as when flow control hid it from the start.
void Admission::GuessPace(const Load& load, const MeanLoad& served) {
  const MeanLoad lately = history_.Last(kChecksToMeasure);
  const bool catching_up = behind_.count() > 0 || QueuesShrink();
  strain_.unexplained = catching_up ? Seconds() : strain_.unexplained + load.elapsed;
  if (strain_.unexplained < (strain_.guess > 0 ? kPatience / 2 : kPatience)) return;
  strain_.guess = std::clamp(2 * strain_.guess, kFirstGuess, kLargestGuess);
  pace_ = (served.begun + strain_.guess * lately.begun_late) / served.open;
}

double Admission::Margin() const {
  return std::clamp(behind_ / kTimeToCatchUp, kLeastMargin, kMostMargin);
}

Cut Admission::Judge(const Load& load) {
  const int64_t checks = strain_.checks_since_cut;
  // The earlier checks may have seen a stall, or the work of the last cut.
  const MeanLoad all = history_.Last(checks);
  const MeanLoad later = history_.LaterHalf(checks);
  const MeanLoad& best = later.begun > all.begun * (1 + kClearExcess) ? later : all;
  GuessPace(load, best);
  if (history_.Last(1).ebbing) return {};

  const double excess = pace_ * static_cast<double>(load.open) - best.begun;
  const bool slow = strain_.since_cut >= kTimeToSlowCut && checks >= kChecksToMeasure && excess > 0;
  const bool quick =
      checks % kChecksToQuickCut == 0 && load.established > 0 && excess > kClearExcess * best.begun;
  if (!slow && !quick) return {};
  capacity_ = best.begun;
  // The laggards get whatever time the others leave, so the whole excess is theirs.
  return {.share = 1 - (1 - Margin()) * best.begun_late / (best.begun_late + excess),
          .spares_established = !slow,
          .may_stay = behind_ < limits_.shared_delay &&
                      strain_.duration < kLongestSharing * limits_.shared_delay};
}

void Admission::Hold(int64_t open) {
  holding_ = true;
  allowed_ = std::max<int64_t>(open, 1);
  strain_.checks_since_cut = 0;
  strain_.since_cut = {};
  since_refusal_ = {};
}

void Admission::Relax(const Load& load) {
  since_refusal_ += load.elapsed;
  holding_ &= since_refusal_ < kQuietToForget;
  // Infinite, or no number, on a server with nothing to do.
  const double fitting = std::max(capacity_ * (1 - Margin()) / pace_, 1.0);
  const bool bounded = holding_ && fitting < static_cast<double>(limits_.streams);
  allowed_ = bounded ? static_cast<int64_t>(fitting) : limits_.streams;
  // Streams bring their backlogs, which all at once would hold up the others on their calls.
  // But where they come only to finish, the next must be in before the workers run dry.
  const bool replaying = load.saturated && history_.Last(LoadHistory::kChecks).resumed;
  next_step_ = replaying ? load.open / 2 : load.open + (allowed_ - load.open) / kChecksToFill + 1;
}

bool Admission::overloaded() const { return strain_.checks >= kChecksToOverload; }

}  // namespace runnel
