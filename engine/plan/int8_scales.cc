#include "engine/plan/int8_scales.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "engine/tensor.h"

namespace runnel {
namespace {

constexpr double kLeastSignalToError = 1000;
// A level times its scale, rounded to float32 and divided again, is this close to the level.
constexpr float kLevelError = 5e-5F;

template <class Visit>
void ForEachWeight(const Matrix& matrix, Visit visit) {
  ForEachRun(matrix, [&](int64_t /*row*/, int64_t column, std::span<const float> weights) {
    for (const float weight : weights) visit(weight, column++);
  });
}

// Each column's largest weight becomes level 127.
Int8Scales FullRangeScales(const Matrix& matrix) {
  Int8Scales scales(matrix.columns, 1e-30F);
  ForEachWeight(matrix, [&](float weight, int64_t column) {
    scales[column] = std::max(scales[column], std::fabs(weight) / INT8_MAX);
  });
  return scales;
}

// The matrix's smallest weight but zero becomes level 1.
Int8Scales FinestScales(const Matrix& matrix) {
  Int8Scales least(matrix.columns, INFINITY);
  ForEachWeight(matrix, [&](float weight, int64_t column) {
    least[column] = std::min(least[column], weight != 0 ? std::fabs(weight) : INFINITY);
  });
  return Int8Scales(matrix.columns, std::ranges::min(least));
}

bool FitsByte(float level) { return level > INT8_MIN - 0.5F && level < INT8_MAX + 0.5F; }

bool AreLevels(const Matrix& matrix, const Int8Scales& scales) {
  bool all = true;
  ForEachWeight(matrix, [&](float weight, int64_t column) {
    const float level = weight / scales[column];
    all &= FitsByte(level) && std::fabs(level - NearestLevel(level)) <= kLevelError;
  });
  return all;
}

// What one reading tells of weights that may be whole numbers.
struct Wholeness {
  bool are_whole = true;
  bool fit_bytes = true;
  // The most that a column's weights of one sign add up to, in size.
  float largest_sum = 0;
};

Wholeness WholenessOf(const Matrix& matrix) {
  Wholeness found;
  std::vector<float> sums(matrix.columns);
  std::vector<float> sizes(matrix.columns);
  ForEachRun(matrix, [&](int64_t /*row*/, int64_t column, std::span<const float> weights) {
    float* sum = &sums[column];
    float* size = &sizes[column];
    bool are_whole = true;
    bool fit_bytes = true;
    for (const float weight : weights) {
      are_whole &= weight == NearestLevel(weight);
      fit_bytes &= FitsByte(weight);
      *sum++ += weight;
      *size++ += std::fabs(weight);
    }
    found.are_whole &= are_whole;
    found.fit_bytes &= fit_bytes;
  });
  for (int64_t column = 0; column < matrix.columns; ++column) {
    found.largest_sum = std::max(found.largest_sum, (sizes[column] + std::fabs(sums[column])) / 2);
  }
  return found;
}

}  // namespace

std::optional<Int8Scales> ExactInt8Scales(const Matrix& matrix) {
  if (const Wholeness whole = WholenessOf(matrix); whole.are_whole) {
    // A float must hold each column's sum of products with any unsigned bytes.
    if (!whole.fit_bytes || whole.largest_sum * UINT8_MAX > kMaxExactInteger) return std::nullopt;
    return Int8Scales(matrix.columns, 1);
  }
  // Quantisers give one scale to a tensor, or one to each column.
  for (const auto guess : {FinestScales, FullRangeScales}) {
    Int8Scales scales = guess(matrix);
    if (AreLevels(matrix, scales)) return scales;
  }
  return std::nullopt;
}

// A few large weights leave the rest of their column too few levels. That is also the sign of
// inputs of very different sizes, which one scale for a row would serve as badly.
std::optional<Int8Scales> CloseInt8Scales(const Matrix& matrix) {
  Int8Scales scales = FullRangeScales(matrix);
  double signal = 0;
  double error = 0;
  ForEachWeight(matrix, [&](float weight, int64_t column) {
    const float miss = weight - NearestLevel(weight / scales[column]) * scales[column];
    signal += weight * weight;
    error += miss * miss;
  });
  if (signal >= kLeastSignalToError * error) return scales;
  return std::nullopt;
}

}  // namespace runnel
