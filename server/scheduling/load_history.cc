#include "server/scheduling/load_history.h"

#include <algorithm>
#include <iterator>

namespace runnel {

void LoadHistory::Add(const Load& load) {
  if (std::ssize(loads_) == kChecks) loads_.pop_back();
  loads_.push_front(load);
}

MeanLoad LoadHistory::Last(int64_t checks) const {
  MeanLoad mean;
  double seconds = 0;
  double stream_seconds = 0;
  double on_time_seconds = 0;
  for (int64_t i = 0; i < std::min<int64_t>(checks, std::ssize(loads_)); ++i) {
    const Load& load = loads_[i];
    seconds += load.elapsed.count();
    stream_seconds += load.elapsed.count() * static_cast<double>(std::max<int64_t>(load.open, 1));
    on_time_seconds +=
        load.elapsed.count() * static_cast<double>(std::max<int64_t>(load.open - load.lagging, 1));
    mean.submitted += static_cast<double>(load.submitted);
    mean.begun += static_cast<double>(load.begun);
    mean.begun_late += static_cast<double>(load.begun_late);
    mean.utilization += load.busy.count();
    mean.saturated |= load.saturated;
    mean.throttled |= load.throttled;
    mean.resumed |= load.resumed;
  }
  mean.submitted_by_each = mean.submitted / stream_seconds;
  mean.on_time_for_each = (mean.begun - mean.begun_late) / on_time_seconds;
  for (double* sum : {&mean.submitted, &mean.begun, &mean.begun_late, &mean.utilization}) {
    *sum /= seconds;
  }
  return mean;
}

}  // namespace runnel
