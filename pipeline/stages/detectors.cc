#include "pipeline/stages/detectors.h"

#include <algorithm>
#include <cmath>

#include "pipeline/stages/events.h"
#include "pipeline/stages/flow.h"
#include "pipeline/stages/numbers.h"

namespace runnel {
namespace {

class Segmenter {
 public:
  Segmenter(const SegmentStage& stage, Flow& flow)
      : stage_(stage), flow_(flow), held_(flow.state(stage.block)) {}

  // Returns whether a segment is open.
  bool Take(double now, double score) {
    if (score >= stage_.on) {
      held_.pause = -1;
      if (held_.start < 0) Start(now);
    } else if (held_.start >= 0 && score < stage_.off) {
      if (held_.pause < 0) held_.pause = now;
      if (now - held_.pause >= stage_.least_silence) End(held_.pause);
    }
    if (held_.start >= 0 && now - held_.start >= stage_.most_length) {
      const bool pauses = held_.pause >= 0;
      End(pauses ? held_.pause : now);
      if (!pauses) Start(now);
    }
    if (now - held_.waiting_end >= 2 * stage_.pad) Tell(stage_.pad);
    return held_.start >= 0;
  }

  void Close(double length) {
    if (held_.start >= 0) End(length);
    Tell(std::min(stage_.pad, length - held_.waiting_end));
  }

 private:
  void Start(double now) {
    const double room = held_.waiting_end < 0 ? now : std::floor((now - held_.waiting_end) / 2);
    const double pad = std::min(stage_.pad, room);
    Tell(pad);
    held_.start = now;
    held_.padded_start = now - pad;
    EmitEvent(flow_, stage_.started, {{"start", held_.padded_start / stage_.sample_rate}});
  }

  void End(double end) {
    if (end - held_.start > stage_.least_length) {
      held_.waiting_start = held_.padded_start;
      held_.waiting_end = end;
    } else {
      EmitSpan(stage_.dropped, held_.padded_start, end);
    }
    held_.start = held_.padded_start = held_.pause = -1;
  }

  void Tell(double pad) {
    if (held_.waiting_end < 0) return;
    EmitSpan(stage_.segments, held_.waiting_start, held_.waiting_end + pad);
    held_.waiting_start = held_.waiting_end = -1;
  }

  void EmitSpan(SignalId events, double start, double end) {
    EmitEvent(flow_, events,
              {{"start", start / stage_.sample_rate}, {"end", end / stage_.sample_rate}});
  }

  const SegmentStage& stage_;
  Flow& flow_;
  HeldNumbers<SegmentStage::Numbers> held_;
};

}  // namespace

absl::Status SegmentStage::Run(Flow& flow) const {
  const Signal& scores = flow.signal(in);
  if (scores.count == 0 && !flow.closes()) return absl::OkStatus();
  Segmenter segmenter(*this, flow);
  float* is_open = flow.EmitFloats(open, scores.count, 1);
  for (int64_t i = 0; i < scores.count; ++i) {
    const int64_t now = (scores.first + i) * period;
    const bool is_padding = now >= flow.samples_taken();
    is_open[i] = !is_padding && segmenter.Take(static_cast<double>(now), *scores.floats(i)) ? 1 : 0;
  }
  if (flow.closes()) segmenter.Close(static_cast<double>(flow.samples_taken()));
  return absl::OkStatus();
}

void SegmentStage::Count(Counts& counts) const { counts.items[open] = counts.items[in]; }

absl::Status ThresholdStage::Run(Flow& flow) const {
  const Signal& first = flow.signal(inputs.front().signal);
  for (int64_t i = 0; i < first.count; ++i) {
    const auto now = static_cast<double>((first.first + i + 1) * period);
    if (now <= warm_up) continue;
    for (const Scores& input : inputs) {
      const float* scores = flow.signal(input.signal).floats(i);
      int64_t best = -1;
      for (int64_t k = 0; k < input.width; ++k) {
        if (!(scores[k] >= level) || (input.width > 1 && k == background)) continue;
        if (best < 0 || scores[k] > scores[best]) best = k;
      }
      if (best < 0) continue;
      HeldNumbers<Numbers> held(flow.state(input.block));
      if (now < held.quiet_until) continue;
      held.quiet_until = now + hold_off;
      EmitEvent(flow, events,
                {{"time", now / sample_rate},
                 {"name", input.name},
                 {"index", best},
                 {"score", double{scores[best]}}});
    }
  }
  return absl::OkStatus();
}

}  // namespace runnel
