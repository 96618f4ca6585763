#include "pipeline/stages/spectral.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "engine/error.h"
#include "engine/formula.h"

namespace runnel {
namespace {

using Term = Formula::Term;

Transform Compiled(Formula& formula, Term output) {
  auto model = formula.Compile(output);
  if (!model.ok()) Refuse(model.status().message());
  return *std::move(model);
}

Term Number(Formula& f, double value) { return f.Floats({}, {static_cast<float>(value)}); }

Term Reshaped(Formula& f, Term x, const Shape& shape) {
  return f.Apply("Reshape", {x, f.Ints({std::ssize(shape)}, shape)});
}

Term Times(Formula& f, Term x, const std::vector<float>& factors) {
  if (std::ranges::count(factors, 1.0F) == std::ssize(factors)) return x;
  return f.Apply("Mul", {x, f.Floats({std::ssize(factors)}, factors)});
}

// 0 is the real part, and 1 the imaginary.
Term Part(Formula& f, Term spectrum, int64_t part) {
  return f.Apply("Gather", {spectrum, f.Ints({}, {part})}, {{"axis", 1}});
}

Term Joined(Formula& f, Term real, Term imaginary) {
  const Term axis = f.Ints({1}, {1});
  return f.Apply("Concat",
                 {f.Apply("Unsqueeze", {real, axis}), f.Apply("Unsqueeze", {imaginary, axis})},
                 {{"axis", 1}});
}

Term SpectrumOf(Formula& f, Term window, const std::vector<float>& taper, int64_t size) {
  const Term signal = Reshaped(f, Times(f, window, taper), {1, -1, 1});
  return Reshaped(f, f.Apply("DFT", {signal, f.Ints({}, {size})}, {{"onesided", 1}}), {-1, 2});
}

Term PowerOf(Formula& f, Term spectrum) {
  const Term real = Part(f, spectrum, 0);
  const Term imaginary = Part(f, spectrum, 1);
  return f.Apply("Add", {f.Apply("Mul", {real, real}), f.Apply("Mul", {imaginary, imaginary})});
}

Term LogarithmOf(Formula& f, Term x, double floor) {
  return f.Apply("Log", {f.Apply("Max", {x, Number(f, floor)})});
}

Term LessItsMean(Formula& f, Term x) { return f.Apply("Sub", {x, f.Apply("ReduceMean", {x})}); }

// Slaney's scale has 15 mels below 1 kHz, and 27 for each factor of 6.4 above.
double Mels(MelBank::Kind kind, double hertz) {
  if (kind != MelBank::Kind::kSlaney) return 1127 * std::log1p(hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

double Hertz(MelBank::Kind kind, double mels) {
  if (kind != MelBank::Kind::kSlaney) return 700 * std::expm1(mels / 1127);
  return mels < 15 ? mels / 0.015 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

Term Filtered(Formula& f, Term x, const MelBank& bank) {
  const int64_t bins = bank.size / 2 + 1;
  const double lowest = Mels(bank.kind, bank.low);
  const double step = (Mels(bank.kind, bank.high) - lowest) / static_cast<double>(bank.filters + 1);
  const bool in_mels = bank.kind == MelBank::Kind::kKaldi;
  const auto corner = [&](int64_t i) {
    const double mels = lowest + step * static_cast<double>(i);
    return in_mels ? mels : Hertz(bank.kind, mels);
  };
  std::vector<float> weights(bins * bank.filters);
  for (int64_t filter = 0; filter < bank.filters; ++filter) {
    const double left = corner(filter);
    const double top = corner(filter + 1);
    const double right = corner(filter + 2);
    const double height = bank.kind == MelBank::Kind::kSlaney ? 2 / (right - left) : 1;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double hertz =
          bank.sample_rate * static_cast<double>(bin) / static_cast<double>(bank.size);
      const double at = in_mels ? Mels(bank.kind, hertz) : hertz;
      const double side = std::min((at - left) / (top - left), (right - at) / (right - top));
      weights[bin * bank.filters + filter] = static_cast<float>(height * std::max(side, 0.0));
    }
  }
  return f.Apply("MatMul", {x, f.Floats({bins, bank.filters}, std::move(weights))});
}

}  // namespace

const std::vector<std::string>& TaperNames() {
  static const std::vector<std::string> names = {"none",    "hann",   "sqrt_hann",
                                                 "hamming", "vorbis", "povey"};
  return names;
}

std::vector<float> Taper(const std::string& name, int64_t length) {
  constexpr double kPi = std::numbers::pi;
  const auto size = static_cast<double>(length);
  const auto hann = [&](double at, double period) {
    return 0.5 - 0.5 * std::cos(2 * kPi * at / period);
  };
  const auto value = [&](double at) {
    if (name == "hann") return hann(at, size);
    if (name == "sqrt_hann") return std::sqrt(hann(at, size));
    if (name == "hamming") return 0.08 + 0.92 * hann(at, size);
    if (name == "vorbis") return std::sin(kPi / 2 * hann(at + 0.5, size));
    return name == "povey" ? std::pow(hann(at, size - 1), 0.85) : 1.0;
  };
  std::vector<float> taper(length);
  for (int64_t i = 0; i < length; ++i) taper[i] = static_cast<float>(value(static_cast<double>(i)));
  return taper;
}

std::vector<float> SynthesisTaper(std::span<const float> taper, int64_t hop) {
  constexpr double kLeastWeight = 1e-4;
  std::vector<double> weights(hop);
  for (size_t i = 0; i < taper.size(); ++i) weights[i % hop] += double{taper[i]} * taper[i];
  if (std::ranges::min(weights) < kLeastWeight) {
    Refuse("at that hop the taper loses some samples, so nothing can undo it; shorten the hop");
  }
  std::vector<float> synthesis(taper.size());
  for (size_t i = 0; i < taper.size(); ++i) {
    synthesis[i] = static_cast<float>(taper[i] / weights[i % hop]);
  }
  return synthesis;
}

Transform Spectrum(const std::vector<float>& taper, int64_t size) {
  Formula f;
  return Compiled(f, SpectrumOf(f, f.Input({std::ssize(taper)}), taper, size));
}

Transform InverseSpectrum(const std::vector<float>& taper, int64_t size) {
  Formula f;
  const Term spectrum = Reshaped(f, f.Input({size / 2 + 1, 2}), {1, -1, 2});
  const Term whole =
      f.Apply("DFT", {spectrum, f.Ints({}, {size})}, {{"onesided", 1}, {"inverse", 1}});
  const Term block = f.Apply(
      "Slice", {Reshaped(f, whole, {-1}), f.Ints({1}, {0}), f.Ints({1}, {std::ssize(taper)})});
  return Compiled(f, Times(f, block, taper));
}

Transform Magnitude(int64_t bins, double power) {
  Formula f;
  const Term squares = PowerOf(f, f.Input({bins, 2}));
  if (power == 2) return Compiled(f, squares);
  if (power == 1) return Compiled(f, f.Apply("Sqrt", {squares}));
  return Compiled(f, f.Apply("Pow", {squares, Number(f, power / 2)}));
}

Transform Masked(const Shape& signal, const Shape& mask) {
  Formula f;
  const Term x = f.Input(signal);
  const Term m = f.Input(mask);
  if (signal.size() == 1) return Compiled(f, f.Apply("Mul", {x, m}));
  if (mask.size() == 1) return Compiled(f, f.Apply("Mul", {x, Reshaped(f, m, {-1, 1})}));
  const auto product = [&](int64_t a, int64_t b) {
    return f.Apply("Mul", {Part(f, x, a), Part(f, m, b)});
  };
  return Compiled(f, Joined(f, f.Apply("Sub", {product(0, 0), product(1, 1)}),
                            f.Apply("Add", {product(0, 1), product(1, 0)})));
}

Transform Logarithm(const Shape& shape, double floor) {
  Formula f;
  return Compiled(f, LogarithmOf(f, f.Input(shape), floor));
}

Transform Standardised(const Shape& shape) {
  constexpr double kLeastVariance = 1e-7;
  Formula f;
  const Term centred = LessItsMean(f, f.Input(shape));
  const Term variance = f.Apply("ReduceMean", {f.Apply("Mul", {centred, centred})});
  const Term deviation = f.Apply("Sqrt", {f.Apply("Add", {variance, Number(f, kLeastVariance)})});
  return Compiled(f, f.Apply("Div", {centred, deviation}));
}

Transform Transposed(const Shape& shape) {
  Formula f;
  return Compiled(f, f.Apply("Transpose", {f.Input(shape)}));
}

Transform MelFilters(const MelBank& bank) {
  Formula f;
  return Compiled(f, Filtered(f, f.Input({bank.size / 2 + 1}), bank));
}

Transform KaldiFilterBank(const std::vector<float>& taper, double preemphasis,
                          const MelBank& bank) {
  Formula f;
  const int64_t length = std::ssize(taper);
  const Term centred = LessItsMean(f, f.Input({length}));
  // The first sample stands before itself.
  std::vector<int64_t> before(length);
  std::iota(before.begin() + 1, before.end(), 0);
  const Term earlier = f.Apply("Gather", {centred, f.Ints({length}, before)});
  const Term emphasised =
      f.Apply("Sub", {centred, f.Apply("Mul", {earlier, Number(f, preemphasis)})});
  const Term energies = Filtered(f, PowerOf(f, SpectrumOf(f, emphasised, taper, bank.size)), bank);
  return Compiled(f, LogarithmOf(f, energies, std::numeric_limits<float>::epsilon()));
}

}  // namespace runnel
