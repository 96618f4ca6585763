// Measures StreamRequest.pace for one call.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "client/cpp/backoff.h"

namespace runnel::client {

class PaceMeter {
 public:
  // Call before the number of open streams changes, and before reading the pace.
  void Advance(Clock::time_point now, size_t streams) {
    const std::chrono::duration<double> elapsed = now - advanced_;
    advanced_ = now;
    stream_seconds_ += elapsed.count() * static_cast<double>(streams);
    const double seconds = streams == 0 ? 0 : stream_seconds_ / static_cast<double>(streams);
    if (seconds < kSecondsToMeasure) return;
    const double seen = static_cast<double>(chunks_) / stream_seconds_;
    mean_ = std::lerp(mean_.value_or(seen), seen, std::min(seconds / kSecondsRemembered, 1.0));
    pace_ = chunks_ == 0 ? 0 : static_cast<float>(*mean_);
    // A sender that waits for room has more than it gives, and may give nothing for a while.
    if (chunks_ > 0) held_up_ = std::exchange(filled_window_, false);
    if (held_up_) pace_.reset();
    stream_seconds_ = 0;
    chunks_ = 0;
  }
  // `fills_window` if its stream can take no more until an answer comes.
  void CountChunk(bool fills_window) {
    ++chunks_;
    filled_window_ |= fills_window;
  }
  std::optional<float> pace() const { return pace_; }

 private:
  static constexpr double kSecondsToMeasure = 0.25;
  // Evens out a sender's stalls.
  static constexpr double kSecondsRemembered = 1;

  Clock::time_point advanced_;
  double stream_seconds_ = 0;
  int64_t chunks_ = 0;
  std::optional<double> mean_;
  bool filled_window_ = false;
  bool held_up_ = false;
  std::optional<float> pace_;
};

}  // namespace runnel::client
