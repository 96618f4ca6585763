#include "engine/structure/fourier.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"

namespace runnel {
namespace {

using Complex = std::complex<double>;

// Below this length, one dense product is as fast.
constexpr int64_t kShortestFactored = 64;

// How far a weight may lie from an exact basis of length n, as a share of the window's peak. This
// is the rounding error of a float32 sum of n terms, which a basis made by inverting a matrix has
// too.
double BasisTolerance(int64_t n) { return std::sqrt(n) * std::numeric_limits<float>::epsilon(); }

// One number wanted from a transform.
struct Part {
  int64_t bin;
  bool imaginary;
  double scale;

  double Of(Complex value) const { return scale * (imaginary ? value.imag() : value.real()); }
};

// exp(-2 pi i k / n), exact at the quarter turns.
class Roots {
 public:
  explicit Roots(int64_t n) : roots_(n) {
    for (int64_t k = 0; k < n; ++k) {
      const Complex root = std::polar(1.0, -2 * std::numbers::pi * k / n);
      roots_[k] = 4 * k % n == 0 ? Complex(std::round(root.real()), std::round(root.imag())) : root;
    }
  }
  Complex operator()(int64_t k) const { return roots_[k % roots_.size()]; }

 private:
  std::vector<Complex> roots_;
};

// The smallest factor of n that is at least its square root; 1 where factoring does not pay.
int64_t FirstRadix(int64_t n) {
  auto radix = static_cast<int64_t>(std::ceil(std::sqrt(n)));
  while (n % radix != 0) ++radix;
  return n < kShortestFactored || radix == n ? 1 : radix;
}

// The product of `terms`, whose column c stands for `basis(c, bin)` times its value, with the
// weights that give each of `parts`.
template <class Factor>
Value Project(Builder& builder, Grid terms, const std::vector<Part>& parts, Factor basis) {
  std::vector<float> weights;
  weights.reserve(builder.Reserve({std::ssize(terms.columns), std::ssize(parts)}));
  for (int64_t column = 0; column < std::ssize(terms.columns); ++column) {
    for (const Part& part : parts) weights.push_back(part.Of(basis(column, part.bin)));
  }
  const Shape shape = {std::ssize(terms.rows), std::ssize(parts)};
  const Matrix matrix = Matrix::ByRows(
      WeightsOf(std::make_shared<const std::vector<float>>(std::move(weights))), shape[1]);
  return builder.Emit(Product{std::move(terms), matrix}, DataType::kFloat32, shape);
}

// `parts` of the transform of x [rows,n,1 or 2], as [rows,parts], by one Cooley-Tukey split. With
// n = p*q, the first product takes q transforms of length p. Then one product for each of their
// bins applies the twiddles and sums over q. Of a real signal, bins past p/2 are conjugates and are
// left out.
Value Transform(Builder& builder, const Value& x, const std::vector<Part>& parts) {
  const int64_t rows = x.shape()[0];
  const int64_t n = x.shape()[1];
  const int64_t planes = x.shape()[2];
  const int64_t p = FirstRadix(n);
  const int64_t q = n / p;
  const bool real = planes == 1;
  const Roots roots(n);

  std::vector<Part> inner;
  std::vector<int64_t> starts;
  for (int64_t bin = 0; bin <= (real ? p / 2 : p - 1); ++bin) {
    starts.push_back(std::ssize(inner));
    inner.push_back({bin, false, 1});
    if (!real || 2 * bin % p != 0) inner.push_back({bin, true, 1});
  }
  starts.push_back(std::ssize(inner));
  const int64_t width = std::ssize(inner);
  const Value sums = Project(builder,
                             {builder.SlotsOf(x),
                              {rows, p, q, planes},
                              Offsets({rows, q}, {n * planes, planes}),
                              Offsets({p, planes}, {q * planes, 1})},
                             inner, [&](int64_t column, int64_t bin) {
                               return roots(column / planes * q * bin) *
                                      (column % planes == 0 ? 1 : Complex(0, 1));
                             });

  const auto mirrored = [&](int64_t bin) { return real && bin % p > p / 2; };
  std::vector<std::vector<int64_t>> members(starts.size() - 1);
  for (const bool imaginary : {false, true}) {
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      const int64_t bin = parts[i].bin;
      if (parts[i].imaginary == imaginary) {
        members[mirrored(bin) ? p - bin % p : bin % p].push_back(i);
      }
    }
  }
  std::vector<Value> results;
  std::vector<int64_t> positions(parts.size());
  int64_t next = 0;
  for (size_t group = 0; group < members.size(); ++group) {
    if (members[group].empty()) continue;
    std::vector<Part> wanted;
    for (const int64_t member : members[group]) {
      wanted.push_back(parts[member]);
      positions[member] = next++;
    }
    const int64_t held = starts[group + 1] - starts[group];
    Grid terms{sums.slots(),
               {rows, q, width},
               Offsets({rows}, {q * width}),
               Offsets({q, held}, {width, 1})};
    for (int32_t& column : terms.columns) column += static_cast<int32_t>(starts[group]);
    results.push_back(Project(builder, std::move(terms), wanted, [&](int64_t column, int64_t bin) {
      const Complex unit = column % held == 0 ? 1 : Complex(0, mirrored(bin) ? -1 : 1);
      return roots(column / held * bin) * unit;
    }));
  }
  return Take(builder, Concat(builder, results, 1), 1, positions);
}

// The orders in which exporters lay out the columns of a basis.
std::vector<std::vector<Part>> Arrangements(int64_t columns) {
  std::vector<std::vector<Part>> all(columns % 2 == 0 ? 6 : 2);
  const int64_t half = columns / 2;
  for (int64_t c = 0; c < columns; ++c) {
    all[0].push_back({c, false, 1});
    all[1].push_back({c, true, 1});
    for (size_t i = 2; i < all.size(); ++i) {
      const bool interleaved = i >= 4;
      const bool imaginary = interleaved ? c % 2 == 1 : c >= half;
      all[i].push_back(
          {interleaved ? c / 2 : c % half, imaginary, imaginary && i % 2 == 1 ? -1.0 : 1.0});
    }
  }
  return all;
}

// The window for which `weights` are `parts` of a transform of length n, if there is one.
std::optional<std::vector<float>> FitWindow(const LoadedMatrix& weights,
                                            const std::vector<Part>& parts, int64_t n) {
  const Roots roots(n);
  std::vector<float> window(weights.rows);
  const double tolerance = BasisTolerance(n);
  double peak = 0;
  // From near the middle, where windows peak, so that other weights fail at once.
  for (int64_t i = 0; i < weights.rows; ++i) {
    const int64_t t = (i + weights.rows / 2 + 1) % weights.rows;
    double along = 0;
    double norm = 0;
    for (int64_t c = 0; c < weights.columns; ++c) {
      const double exact = parts[c].Of(roots(t * parts[c].bin));
      along += exact * weights.at(t, c);
      norm += exact * exact;
    }
    const double scale = norm > 0 ? along / norm : 0;
    window[t] = static_cast<float>(scale);
    peak = std::max(peak, std::fabs(scale));
    for (int64_t c = 0; c < weights.columns; ++c) {
      const double error = weights.at(t, c) - scale * parts[c].Of(roots(t * parts[c].bin));
      if (!(std::fabs(error) <= tolerance * peak)) return std::nullopt;
    }
  }
  return peak > 0 ? std::optional(window) : std::nullopt;
}

// Row 0 of any basis holds only zeros, and the window's first value once or twice over.
bool StartsLikeBasis(const Matrix& matrix) {
  const MatrixSampler weights(matrix);
  const float first = weights.at(0, 0);
  const float slack = 1e-4F * (std::fabs(first) + std::fabs(weights.at(matrix.rows / 2, 0)));
  for (int64_t c = 1; c < matrix.columns; ++c) {
    const auto is_near = [&](float value) { return std::fabs(weights.at(0, c) - value) <= slack; };
    if (!is_near(0) && !is_near(first) && !is_near(2 * first)) return false;
  }
  return true;
}

// Column c of a matrix at row t is window[t] times parts[c] of exp(-2 pi i t bin / n).
struct Basis {
  std::vector<Part> parts;
  int64_t n;
  std::vector<float> window;
};

// In an `inverse` of a one-sided spectrum, the bins that have no mirror image count half.
std::optional<Basis> FitBasis(const Matrix& matrix, bool inverse) {
  if (!StartsLikeBasis(matrix)) return std::nullopt;
  const LoadedMatrix weights(matrix);
  const int64_t length = weights.rows;
  for (std::vector<Part>& parts : Arrangements(weights.columns)) {
    // A window may be shorter than a one-sided transform.
    for (const int64_t n : {length, 2 * parts.back().bin}) {
      if (n < length || FirstRadix(n) == 1 || (inverse && parts.back().bin >= n)) continue;
      Basis basis{parts, n};
      for (Part& part : basis.parts) part.scale *= inverse && 2 * part.bin % n == 0 ? 0.5 : 1;
      if (std::optional<std::vector<float>> window = FitWindow(weights, basis.parts, n)) {
        basis.window = *std::move(window);
        return basis;
      }
    }
  }
  return std::nullopt;
}

std::shared_ptr<const std::optional<Basis>> FindBasis(const Matrix& weights, bool inverse) {
  return weights.data->Recall(weights.id().With({inverse ? 1 : 0}),
                              [&] { return FitBasis(weights, inverse); });
}

// frames [rows,window] give [rows,parts].
Value Analyse(Builder& builder, const Value& frames, const Basis& basis) {
  const int64_t rows = frames.shape()[0];
  const int64_t length = frames.shape()[1];
  const Value windowed =
      Apply(builder, MapOp::kMul, {frames, Value::Floats({length}, basis.window)});
  const Value zeros = Expand(builder, Value::Scalar(0), {rows, basis.n - length});
  return Transform(builder, Reshape(Concat(builder, {windowed, zeros}, 1), {rows, basis.n, 1}),
                   basis.parts);
}

// spectra [rows,parts] give [rows,window]: the real part of the transform of their conjugates.
Value Synthesise(Builder& builder, const Value& spectra, const Basis& basis) {
  const int64_t rows = spectra.shape()[0];
  const int64_t count = spectra.shape()[1];
  std::vector<float> scales;
  std::vector<int64_t> sources(2 * basis.n, count);
  for (const Part& part : basis.parts) {
    sources[2 * part.bin + (part.imaginary ? 1 : 0)] = std::ssize(scales);
    scales.push_back(static_cast<float>(part.imaginary ? -part.scale : part.scale));
  }
  const Value scaled = Apply(builder, MapOp::kMul, {spectra, Value::Floats({count}, scales)});
  const Value with_zero =
      Concat(builder, {scaled, Expand(builder, Value::Scalar(0), {rows, 1})}, 1);
  std::vector<Part> samples;
  for (const float weight : basis.window) samples.push_back({std::ssize(samples), false, weight});
  return Transform(builder, Reshape(Take(builder, with_zero, 1, sources), {rows, basis.n, 2}),
                   samples);
}

}  // namespace

Value Dft(Builder& builder, const Value& x, bool inverse) {
  if (x.rank() != 3 || x.size() == 0 || x.shape()[2] > 2) {
    Refuse("shape ", ShapeText(x.shape()), " does not hold real or complex signals");
  }
  const int64_t rows = x.shape()[0];
  const int64_t n = x.shape()[1];
  const int64_t bins = x.shape()[2] == 1 ? n / 2 + 1 : n;
  builder.Reserve({n, 16});
  std::vector<Part> parts;
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (const bool imaginary : {false, true}) {
      parts.push_back({inverse ? (n - bin) % n : bin, imaginary, inverse ? 1.0 / n : 1.0});
    }
  }
  Value spectrum = Reshape(Transform(builder, x, parts), {rows, bins, 2});
  if (bins < n) {
    const Value mirror = Slice(builder, spectrum, 1, n - bins, n - bins, -1);
    const Value conjugates = Apply(builder, MapOp::kMul, {mirror, Value::Floats({2}, {1, -1})});
    spectrum = Concat(builder, {spectrum, conjugates}, 1);
  }
  return AsResult(builder, spectrum, x.type());
}

std::optional<Value> MultiplyByFourierBasis(Builder& builder, const Grid& a,
                                            const Matrix& weights) {
  if (std::min(weights.rows, weights.columns) < kShortestFactored) return std::nullopt;
  const auto rows = [&] {
    const Shape shape = {std::ssize(a.rows), weights.rows};
    builder.Reserve(shape);
    return Value(DataType::kFloat32, shape, a.Elements());
  };
  if (const auto basis = FindBasis(weights, false); *basis)
    return Analyse(builder, rows(), **basis);
  if (const auto basis = FindBasis(weights.Transposed(), true); *basis) {
    return Synthesise(builder, rows(), **basis);
  }
  return std::nullopt;
}

}  // namespace runnel
