#include "server/streams/admission.h"

#include <algorithm>

namespace runnel {
namespace {

constexpr double kSaturated = 0.95;
// Streams are let back in until the workers are about this busy.
constexpr double kComfortable = 0.85;
// Below this, the overload is over.
constexpr double kRelaxed = 0.5;
constexpr double kShareKept = 0.8;
constexpr int64_t kFewStreams = 16;
// One strained sweep is a burst.
constexpr int kSweepsToOverload = 2;

}  // namespace

void Admission::Update(const Load& load) {
  const bool strained = limits_.overload_wait.count() > 0 && load.utilization >= kSaturated &&
                        load.lagging >= kFewStreams && load.round >= limits_.overload_wait;
  strained_sweeps_ = strained ? std::min(strained_sweeps_ + 1, kSweepsToOverload) : 0;
  const auto scaled = [&](double factor) {
    return static_cast<int64_t>(static_cast<double>(load.streams) * factor);
  };
  if (overloaded()) {
    allowed_ = std::max<int64_t>(scaled(kShareKept), 1);
  } else if (load.utilization < kRelaxed) {
    allowed_ = limits_.streams;
  } else if (!strained) {
    // Workers that are busy with a few clients' backlogs still have room for others.
    const double growth = std::max(kComfortable / load.utilization, 1.01);
    allowed_ = std::clamp(scaled(growth) + 1, allowed_, limits_.streams);
  }
}

bool Admission::overloaded() const { return strained_sweeps_ == kSweepsToOverload; }

}  // namespace runnel
