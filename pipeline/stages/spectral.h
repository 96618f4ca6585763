// Transforms of one window or spectrum, as models for the engine. A spectrum is [bins, 2].
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/model.h"

namespace runnel {

// Each throws ModelError.
using Transform = std::shared_ptr<const Model>;

// Periodic, apart from Kaldi's "povey".
const std::vector<std::string>& TaperNames();
std::vector<float> Taper(const std::string& name, int64_t length);
// What undoes `taper` when blocks `hop` apart are added.
std::vector<float> SynthesisTaper(std::span<const float> taper, int64_t hop);

// Of a window as long as `taper`, with zeros behind it up to `size`. Not scaled.
Transform Spectrum(const std::vector<float>& taper, int64_t size);
// Back to a block as long as `taper`, and times it.
Transform InverseSpectrum(const std::vector<float>& taper, int64_t size);
// |spectrum| to that power.
Transform Magnitude(int64_t bins, double power);
// `mask` is [bins], or [bins, 2] for a complex product. `signal` may be [bins] too.
Transform Masked(const Shape& signal, const Shape& mask);
Transform Logarithm(const Shape& shape, double floor);
// Gives each item a mean of zero and a variance of one.
Transform Standardised(const Shape& shape);
Transform Transposed(const Shape& shape);

// Triangles over the bins of a transform of `size`, spread evenly on a mel scale.
struct MelBank {
  enum class Kind : uint8_t {
    kKaldi,   // HTK's scale, with sides that are straight in mels.
    kHtk,     // Straight in hertz, as the next.
    kSlaney,  // Linear below 1 kHz, and each of the same area.
  };

  Kind kind = Kind::kSlaney;
  int64_t filters = 0;
  int64_t size = 0;
  double sample_rate = 0;
  double low = 0;
  double high = 0;
};

// From [bins] to [filters].
Transform MelFilters(const MelBank& bank);
// Kaldi's: less the mean, pre-emphasis, taper, power spectrum, filters, logarithm.
Transform KaldiFilterBank(const std::vector<float>& taper, double preemphasis, const MelBank& bank);

}  // namespace runnel
