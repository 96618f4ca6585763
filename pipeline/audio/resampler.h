// Changes the rate of audio, with no shift in time.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/kernels/polyphase.h"

namespace runnel {

// Those that are converted. Each pair has a table, so the list is closed.
inline constexpr std::array<int64_t, 12> kAudioRates = {8000,  11025, 12000, 16000, 22050, 24000,
                                                        32000, 44100, 48000, 64000, 88200, 96000};
bool IsAudioRate(int64_t rate);

// A sinc under a Kaiser window. It is flat to 0.1 dB over 90% of the lower rate's band, and 80 dB
// down from that band's edge. Output n stands at input n * from / to, and needs `history() / 2`
// inputs to each side. So all that a stream remembers is its last inputs and their count.
class Resampler {
 public:
  // Both are among kAudioRates. Made once, and safe to use from any thread.
  static const Resampler& Between(int64_t from, int64_t to);

  Resampler(int64_t from, int64_t to);

  int64_t history() const { return filter_.length; }
  // How many outputs so many inputs complete.
  int64_t OutputsAfter(int64_t inputs) const;
  // `in` is the history that `taken` inputs have left, and then new ones. Gives the next outputs.
  void Run(std::span<const float> in, int64_t taken, std::span<float> out) const;

 private:
  std::vector<float> taps_;
  Polyphase filter_;
};

}  // namespace runnel
