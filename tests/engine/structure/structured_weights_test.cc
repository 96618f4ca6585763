#include <cmath>
#include <complex>
#include <numbers>

#include "engine/algebra/products.h"
#include "engine/structure/fourier.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

class StructuredWeights : public OnEveryTarget {
 protected:
  // Expects the plain product's result, and returns the share of its multiply-adds that were done.
  double WorkFor(int64_t depth, const std::vector<float>& weights) {
    const int64_t width = std::ssize(weights) / depth;
    Builder builder = NewBuilder();
    const Program program = Returning(builder, {MatMul(builder, NewInput(builder, {1, depth}),
                                                       Value::Floats({depth, width}, weights))});
    const std::vector<float> x = Noise(depth);
    const std::vector<float> y = RunAlone(program, {x})[0];
    for (int64_t n = 0; n < width; ++n) {
      double exact = 0;
      for (int64_t k = 0; k < depth; ++k) exact += double{x[k]} * weights[k * width + n];
      EXPECT_NEAR(y[n], exact, 2e-5) << "column " << n;
    }
    int64_t work = 0;
    for (const Operation& operation : program.operations) {
      if (const auto* product = std::get_if<Product>(&operation.primitive))
        work += operation.outputs[0].size() * product->weights.rows;
    }
    return static_cast<double>(work) / static_cast<double>(weights.size());
  }
};
INSTANTIATE_TEST_SUITE_P(, StructuredWeights, testing::ValuesIn(Targets()), TargetSuffix);

// A Hann-windowed, one-sided basis of length n: cosines, then sines times `sign`.
std::vector<float> Basis(int length, int n, double sign, bool interleaved) {
  const int bins = n / 2 + 1;
  std::vector<float> basis;
  for (int t = 0; t < length; ++t) {
    const double window = std::pow(std::sin(std::numbers::pi * t / length), 2);
    for (int column = 0; column < 2 * bins; ++column) {
      const double angle =
          2 * std::numbers::pi * t * (interleaved ? column / 2 : column % bins) / n;
      const bool sine = interleaved ? column % 2 == 1 : column >= bins;
      basis.push_back(
          static_cast<float>(window * (sine ? sign * std::sin(angle) : std::cos(angle))));
    }
  }
  return basis;
}

TEST_P(StructuredWeights, AFourierBasisRunsFactored) {
  EXPECT_LT(WorkFor(256, Basis(256, 256, -1, false)), 0.25);
  EXPECT_LT(WorkFor(320, Basis(320, 320, 1, true)), 0.25);
  EXPECT_LT(WorkFor(100, Basis(100, 128, 1, false)), 0.5);
}

TEST_P(StructuredWeights, AnInverseFourierBasisRunsFactored) {
  constexpr int kLength = 256;
  constexpr int kParts = kLength + 2;
  for (const bool interleaved : {false, true}) {
    const std::vector<float> forward = Basis(kLength, kLength, -1, interleaved);
    std::vector<float> inverse;
    for (int part = 0; part < kParts; ++part) {
      const int bin = interleaved ? part / 2 : part % (kParts / 2);
      for (int t = 0; t < kLength; ++t)
        inverse.push_back(forward[t * kParts + part] * (2 * bin % kLength == 0 ? 0.5F : 1));
    }
    EXPECT_LT(WorkFor(kParts, inverse), 0.4);
  }
}

TEST_P(StructuredWeights, ABasisWithTheNoiseOfFloat32ArithmeticRunsFactored) {
  std::vector<float> basis = Basis(256, 256, -1, false);
  const std::vector<float> noise = Noise(std::ssize(basis), 8e-7F);
  for (size_t i = 0; i < basis.size(); ++i) basis[i] += i % 5 == 0 ? noise[i] : 0;
  EXPECT_LT(WorkFor(256, basis), 0.25);
}

TEST_P(StructuredWeights, ABasisThatTrainingChangedRunsDense) {
  std::vector<float> basis = Basis(128, 128, -1, false);
  basis[5000] += 1e-4F;
  EXPECT_EQ(WorkFor(128, basis), 1);
}

TEST_P(StructuredWeights, ZerosOffABandAreSkipped) {
  std::vector<float> band = Noise(200 * 70);
  for (int i = 0; i < 200 * 70; ++i) {
    if (std::abs(i / 70 - i % 70 * 3) > 4) band[i] = 0;
  }
  EXPECT_LT(WorkFor(200, band), 0.3);
}

TEST_P(StructuredWeights, TransformsOfAnyLengthMatchTheDefinition) {
  for (const int n : {1, 2, 7, 64, 67, 75, 120}) {
    for (int form = 0; form < 4; ++form) {
      const int planes = 1 + form % 2;
      const bool inverse = form >= 2;
      Builder builder = NewBuilder();
      const std::vector<float> x = Noise(n * planes);
      const std::vector<float> y = RunAlone(
          Returning(builder, {Dft(builder, NewInput(builder, {1, n, planes}), inverse)}), {x})[0];
      for (int bin = 0; bin < n; ++bin) {
        std::complex<double> exact;
        for (int t = 0; t < n; ++t) {
          exact += std::complex<double>(x[t * planes], planes == 2 ? x[2 * t + 1] : 0) *
                   std::polar(inverse ? 1.0 / n : 1.0,
                              (inverse ? 2 : -2) * std::numbers::pi * t * bin / n);
        }
        ASSERT_LT(std::abs(exact - std::complex<double>(y[2 * bin], y[2 * bin + 1])), 1e-5)
            << n << " form " << form << " bin " << bin;
      }
    }
  }
}

}  // namespace
}  // namespace runnel
