#include "server/scheduling/load_history.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace runnel {
namespace {

constexpr double kNearlyAll = 0.9;

}  // namespace

void Load::CountSubmitted(std::optional<float> stated_pace) {
  ++submitted;
  if (!stated_pace) return;
  if (*stated_pace == 0) ++left_over;
  if (!std::isnormal(*stated_pace) || *stated_pace < 0) return;
  ++paced;
  paced_time += Seconds(1.0 / *stated_pace);
}

void LoadHistory::Add(const Load& load) {
  if (std::ssize(loads_) == kChecks) loads_.pop_back();
  loads_.push_front(load);
}

MeanLoad LoadHistory::Last(int64_t checks) const {
  MeanLoad mean;
  double seconds = 0;
  double stream_seconds = 0;
  double on_time_seconds = 0;
  double paced = 0;
  Seconds paced_time{0};
  double left_over = 0;
  for (int64_t i = 0; i < std::min<int64_t>(checks, std::ssize(loads_)); ++i) {
    const Load& load = loads_[i];
    seconds += load.elapsed.count();
    const int64_t before = i + 1 < std::ssize(loads_) ? loads_[i + 1].open : 0;
    const int64_t open = std::max({(before + load.open) / 2, load.open, int64_t{1}});
    stream_seconds += load.elapsed.count() * static_cast<double>(open);
    on_time_seconds +=
        load.elapsed.count() * static_cast<double>(std::max<int64_t>(open - load.lagging, 1));
    mean.submitted += static_cast<double>(load.submitted);
    mean.begun += static_cast<double>(load.begun);
    mean.begun_late += static_cast<double>(load.begun_late);
    mean.utilization += load.busy.count();
    mean.saturated |= load.saturated;
    mean.throttled |= load.throttled;
    mean.resumed |= load.resumed;
    paced += static_cast<double>(load.paced);
    paced_time += load.paced_time;
    left_over += static_cast<double>(load.left_over);
  }
  if (paced > kNearlyAll * mean.submitted) mean.stated_pace = paced / paced_time.count();
  mean.ebbing = left_over > kNearlyAll * mean.submitted;
  mean.open = stream_seconds / seconds;
  mean.submitted_by_each = mean.submitted / stream_seconds;
  mean.on_time_for_each = (mean.begun - mean.begun_late) / on_time_seconds;
  for (double* sum : {&mean.submitted, &mean.begun, &mean.begun_late, &mean.utilization}) {
    *sum /= seconds;
  }
  return mean;
}

MeanLoad LoadHistory::LaterHalf(int64_t checks) const {
  return Last((std::min(checks, kChecks) + 1) / 2);
}

}  // namespace runnel
