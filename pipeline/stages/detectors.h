// Stages that make events of scores. Times and lengths are in samples of the input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/stages/stage.h"

namespace runnel {

// A segment opens at a score of `on`. A pause begins at one below `off`, and is forgotten at the
// next of `on`. A score below `off` that comes `least_silence` into the pause ends the segment
// where the pause began. It counts if it is longer than `least_length`, and then grows by `pad` at
// each end, or by half of a gap that has no room for that.
struct SegmentStage final : Stage {
  // -1 where there is none.
  struct Numbers {
    double start = -1;
    double padded_start = -1;
    double pause = -1;
    // A segment that is over, and waits to learn how much it may grow.
    double waiting_start = -1;
    double waiting_end = -1;
  };

  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  SignalId in = 0;
  SignalId segments = 0;
  SignalId started = 0;
  // For a segment that started, and proved too short.
  SignalId dropped = 0;
  // 1 for each score within a segment, and otherwise 0.
  SignalId open = 0;
  size_t block = 0;
  double sample_rate = 0;
  int64_t period = 0;
  double on = 0;
  double off = 0;
  double least_length = 0;
  double least_silence = 0;
  // A segment of this length is cut, and goes on as another.
  double most_length = 0;
  double pad = 0;
};

// Fires where a score reaches `level`, and then not for that signal until `hold_off` has passed.
struct ThresholdStage final : Stage {
  struct Numbers {
    double quiet_until = 0;
  };
  struct Scores {
    SignalId signal = 0;
    std::string name;
    int64_t width = 1;
    size_t block = 0;
  };

  absl::Status Run(Flow& flow) const override;

  // Aligned.
  std::vector<Scores> inputs;
  SignalId events = 0;
  double sample_rate = 0;
  int64_t period = 0;
  double level = 0;
  double hold_off = 0;
  // Scores that end within this of the start never fire.
  double warm_up = 0;
  // Among several scores, the one that means "none of the others".
  std::optional<int64_t> background;
};

}  // namespace runnel
