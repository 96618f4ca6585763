#include "engine/plan/packing.h"

#include <bit>
#include <cmath>

namespace runnel {
namespace {

// Below either size, rounding the activations costs about what narrower products save.
constexpr int64_t kShallowestReduced = 64;
constexpr int64_t kNarrowestReduced = 128;
constexpr double kLeastInt8SignalToError = 1000;  // 30 dB

// Word `word` of a column, from `bits(weight)` of each of its terms.
template <class Bits>
float Word(const Matrix& matrix, const Panels& panels, int64_t word, int64_t column, Bits bits) {
  uint32_t packed = 0;
  int shift = 0;
  for (int64_t row = word; row < matrix.rows; row += panels.words) {
    packed |= bits(matrix.at(row, column)) << shift;
    shift += 32 / TermsPerWord(panels.precision);
  }
  return std::bit_cast<float>(packed);
}

void PackBFloat16(const Matrix& matrix, const Panels& panels, std::vector<float>& out) {
  const auto bits = [](float weight) { return (std::bit_cast<uint32_t>(weight) + 0x8000) >> 16; };
  ForEachInPanels(panels, panels.words, [&](int64_t index, int64_t word, int64_t column) {
    out[index] = Word(matrix, panels, word, column, bits);
  });
}

// The step between int8 levels in each column.
std::vector<float> Int8Scales(const Matrix& matrix) {
  std::vector<float> scales(matrix.columns, 1e-30F);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      scales[column] = std::max(scales[column], std::fabs(matrix.at(row, column)) / INT8_MAX);
    }
  }
  return scales;
}

// A few large weights leave the rest of their column too few levels. That is also the sign of
// inputs of very different sizes, which one scale for a row would serve as badly.
bool SurvivesInt8(const Matrix& matrix) {
  const std::vector<float> scales = Int8Scales(matrix);
  double signal = 0;
  double error = 0;
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const float weight = matrix.at(row, column);
      const float miss = weight - std::nearbyint(weight / scales[column]) * scales[column];
      signal += weight * weight;
      error += miss * miss;
    }
  }
  return signal >= kLeastInt8SignalToError * error;
}

void PackInt8(const Matrix& matrix, const Panels& panels, std::vector<float>& out) {
  const std::vector<float> scales = Int8Scales(matrix);
  std::vector<float> sums(matrix.columns);
  const int64_t words = panels.words;
  ForEachInPanels(panels, words + 2, [&](int64_t index, int64_t word, int64_t column) {
    const auto bits = [&](float weight) {
      const auto level = static_cast<int32_t>(std::lrint(weight / scales[column]));
      sums[column] += static_cast<float>(level);
      return static_cast<uint32_t>(level) & 0xff;
    };
    out[index] = word < words ? Word(matrix, panels, word, column, bits)
                              : (word == words ? scales : sums)[column];
  });
}

}  // namespace

Precision Packer::PrecisionFor(const Matrix& matrix) const {
  const bool gains = matrix.rows >= kShallowestReduced && matrix.columns >= kNarrowestReduced;
  const bool narrows = gains && HasDotProducts(precision_) &&
                       (precision_ != Precision::kInt8 || SurvivesInt8(matrix));
  return narrows ? precision_ : Precision::kFloat32;
}

SharedConstants Packer::Pack(const Matrix& matrix, const Panels& panels) {
  auto& shared = packed_[{matrix.data, matrix.offset, matrix.rows, matrix.columns,
                          matrix.row_stride, matrix.column_stride, panels.precision}];
  if (shared) return shared;
  std::vector<float> out(panels.floats());
  if (panels.precision == Precision::kInt8) {
    PackInt8(matrix, panels, out);
  } else if (panels.precision == Precision::kBFloat16) {
    PackBFloat16(matrix, panels, out);
  } else {
    ForEachInPanels(panels, matrix.rows, [&](int64_t index, int64_t row, int64_t column) {
      out[index] = matrix.at(row, column);
    });
  }
  packed_bytes_ += std::ssize(out) * int64_t{sizeof(float)};
  return shared = store_.Share(out);
}

}  // namespace runnel
