#include "pipeline/stages/timing.h"

#include <algorithm>

#include "pipeline/stages/flow.h"
#include "pipeline/stages/numbers.h"

namespace runnel {

absl::Status AlignStage::Run(Flow& flow) const {
  int64_t count = INT64_MAX;
  for (const Lane& lane : lanes) {
    const std::vector<float>& held = flow.Hold(lane.buffer, flow.signal(lane.in), lane.width);
    count = std::min(count, std::ssize(held) / lane.width);
    flow.signal(lane.out).data = reinterpret_cast<const std::byte*>(held.data());
  }
  for (const Lane& lane : lanes) {
    flow.signal(lane.out).count = count;
    flow.signal(lane.out).stride = lane.width * int64_t{sizeof(float)};
    flow.Release(lane.buffer, count * lane.width);
  }
  return absl::OkStatus();
}

void AlignStage::Count(Counts& counts) const {
  int64_t count = INT64_MAX;
  for (const Lane& lane : lanes) count = std::min(count, counts.items[lane.in]);
  for (const Lane& lane : lanes) {
    counts.items[lane.out] = count;
    counts.held[lane.buffer] = (counts.items[lane.in] - count) * lane.width;
  }
}

absl::Status GateStage::Run(Flow& flow) const {
  const Signal& levels = flow.signal(control);
  const Signal& items = flow.signal(pace);
  if (levels.count == 0 && items.count == 0) return absl::OkStatus();
  HeldNumbers<Numbers> numbers(flow.state(block));
  int64_t next = 0;
  const auto read_levels_until = [&](int64_t sample) {
    for (; next < levels.count; ++next) {
      const int64_t ready = control_ready(levels.first + next);
      if (ready > sample) return;
      if (*levels.floats(next) >= 0.5F) numbers.open_until = static_cast<double>(ready + reach);
    }
  };
  float* open = flow.EmitFloats(out, items.count, 1);
  for (int64_t i = 0; i < items.count; ++i) {
    const int64_t ready = pace_ready(items.first + i);
    read_levels_until(ready);
    open[i] = static_cast<double>(ready) <= numbers.open_until ? 1 : 0;
  }
  read_levels_until(INT64_MAX);
  return absl::OkStatus();
}

void GateStage::Count(Counts& counts) const { counts.items[out] = counts.items[pace]; }

}  // namespace runnel
