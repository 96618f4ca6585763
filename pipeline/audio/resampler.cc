#include "pipeline/audio/resampler.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numbers>
#include <numeric>
#include <optional>

namespace runnel {
namespace {

// The length decides what a checkpoint holds, so these must stay as they are.
constexpr double kRejectionDecibels = 84;
// Where the response starts to fall, as a share of the band. At 0.9 it has fallen by under 0.1 dB.
constexpr double kPassEdge = 0.887;

size_t IndexOfRate(int64_t rate) {
  return std::ranges::find(kAudioRates, rate) - kAudioRates.begin();
}

}  // namespace

bool IsAudioRate(int64_t rate) { return IndexOfRate(rate) < kAudioRates.size(); }

const Resampler& Resampler::Between(int64_t from, int64_t to) {
  struct Entry {
    std::once_flag once;
    std::optional<Resampler> resampler;
  };
  static std::array<Entry, kAudioRates.size() * kAudioRates.size()> entries;
  Entry& entry = entries[IndexOfRate(from) * kAudioRates.size() + IndexOfRate(to)];
  std::call_once(entry.once, [&] { entry.resampler.emplace(from, to); });
  return *entry.resampler;
}

Resampler::Resampler(int64_t from, int64_t to) {
  constexpr double kPi = std::numbers::pi;
  const int64_t phases = to / std::gcd(from, to);
  // In half turns for each input sample. The next two lines are Kaiser's estimates.
  const double band = static_cast<double>(std::min(from, to)) / static_cast<double>(from);
  const double least_length = (kRejectionDecibels - 7.95) / (2.285 * kPi * (1 - kPassEdge) * band);
  const double beta = 0.1102 * (kRejectionDecibels - 8.7);
  const double cutoff = band * (1 + kPassEdge) / 2;
  const int64_t length =
      std::llround(std::ceil(least_length / kPolyphaseTapMultiple)) * kPolyphaseTapMultiple;
  const double half = static_cast<double>(length) / 2;

  constexpr size_t kLineBytes = 64;
  taps_.resize(phases * length + kLineBytes / sizeof(float));
  void* start = taps_.data();
  size_t room = taps_.size() * sizeof(float);
  auto* taps = static_cast<float*>(std::align(kLineBytes, room - kLineBytes, start, room));
  filter_ = {.taps = taps, .phases = phases, .length = length, .step = from / std::gcd(from, to)};
  const double peak = std::cyl_bessel_i(0.0, beta);
  for (int64_t phase = 0; phase < phases; ++phase) {
    for (int64_t k = 0; k < length; ++k) {
      const double x = static_cast<double>(k + 1) - half -
                       static_cast<double>(phase) / static_cast<double>(phases);
      const double sinc = x == 0 ? cutoff : std::sin(kPi * cutoff * x) / (kPi * x);
      const double window = std::cyl_bessel_i(0.0, beta * std::sqrt(1 - x * x / (half * half)));
      *taps++ = static_cast<float>(sinc * window / peak);
    }
  }
}

int64_t Resampler::OutputsAfter(int64_t inputs) const {
  const int64_t usable = std::max<int64_t>(inputs - history() / 2, 0);
  return (usable * filter_.phases + filter_.step - 1) / filter_.step;
}

void Resampler::Run(std::span<const float> in, int64_t taken, std::span<float> out) const {
  // Output n starts at input n * step / phases + 1 - history / 2, and `in` at taken - history.
  const int64_t start =
      OutputsAfter(taken) * filter_.step + (history() / 2 + 1 - taken) * filter_.phases;
  RunPolyphase(filter_, in.data(), start, out);
}

}  // namespace runnel
