// Cuts a signal into windows, and adds overlapping blocks back into one.
#pragma once

#include <cstdint>
#include <string>

#include "pipeline/stages/stage.h"

namespace runnel {

// What stands before a signal's first item, and after its last.
enum class Edges : uint8_t {
  kFilled,
  kRepeated,  // The nearest item.
  kMirrored,  // c b a | a b c, as in Kaldi.
};

// Window k holds items k * hop - lead onwards. When a signal of n items closes, it has had
// ceil((n + tail) / hop) windows.
struct Windowing {
  int64_t window = 0;
  int64_t hop = 0;
  int64_t lead = 0;
  int64_t tail = 0;
  Edges edges = Edges::kFilled;
  float fill = 0;

  // Among `held` items, of which the first starts a window.
  int64_t WindowsIn(int64_t held) const { return held < window ? 0 : (held - window) / hop + 1; }
  BufferSpec Buffer(std::string name, int64_t width) const;
};

struct WindowStage final : Stage {
  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;

  SignalId in = 0;
  SignalId out = 0;
  size_t buffer = 0;
  // Floats in an item of `in`.
  int64_t width = 1;
  Windowing windowing;
};

// Block k is added in at sample k * hop - delay, and what falls before the first is dropped.
struct OverlapStage final : Stage {
  absl::Status Run(Flow& flow) const override;
  void Count(Counts& counts) const override;
  BufferSpec Buffer() const;

  std::string name;
  SignalId in = 0;
  SignalId out = 0;
  size_t overlap = 0;
  int64_t block = 0;
  int64_t hop = 0;
  int64_t delay = 0;
};

}  // namespace runnel
