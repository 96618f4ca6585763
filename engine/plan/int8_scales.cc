#include "engine/plan/int8_scales.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace runnel {
namespace {

constexpr double kLeastSignalToError = 1000;
// A level times its scale, rounded to float32 and divided again, is this close to the level.
constexpr float kLevelError = 1e-4F;

template <class Visit>
void ForEachWeight(const Matrix& matrix, Visit visit) {
  ForEachRun(matrix, [&](int64_t /*row*/, int64_t column, std::span<const float> weights) {
    for (const float weight : weights) visit(weight, column++);
  });
}

// The least and the greatest of each column and zero.
struct ColumnRanges {
  std::vector<float> low;
  std::vector<float> high;
  bool are_whole = true;

  explicit ColumnRanges(const Matrix& matrix) : low(matrix.columns), high(matrix.columns) {
    ForEachRun(matrix, [&](int64_t /*row*/, int64_t column, std::span<const float> weights) {
      float* least = &low[column];
      float* greatest = &high[column];
      bool all = true;
      for (const float weight : weights) {
        all &= weight == NearestLevel(weight);
        *least = std::min(*least, weight);
        *greatest = std::max(*greatest, weight);
        ++least, ++greatest;
      }
      are_whole &= all;
    });
  }

  float Peak(int64_t column) const { return std::max(high[column], -low[column]); }
};

bool IsLevel(float level) { return std::fabs(level - NearestLevel(level)) <= kLevelError; }

// For each column, the finest step that has its peak and a sample of its other weights among at
// most `most_steps` + 1 levels. That is the quantiser's step, or an even share of it.
std::optional<std::vector<float>> GuessScales(const Matrix& matrix, const ColumnRanges& ranges,
                                              int most_steps) {
  constexpr size_t kSamples = 40;
  std::vector<std::vector<float>> samples(matrix.columns);
  ForEachWeight(matrix, [&](float weight, int64_t column) {
    if (samples[column].size() < kSamples && weight != 0) samples[column].push_back(weight);
  });
  std::vector<float> scales(matrix.columns, 1);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    const float peak = ranges.Peak(column);
    const float range = ranges.high[column] - ranges.low[column];
    if (!std::isfinite(range)) return std::nullopt;
    if (peak == 0) continue;
    float& scale = scales[column];
    const auto is_on_a_level = [&](float weight) { return IsLevel(weight / scale); };
    for (float level = std::floor(peak / range * (static_cast<float>(most_steps) + 0.01F));;
         --level) {
      if (level < 1) return std::nullopt;
      scale = peak / level;
      if (is_on_a_level(range - peak) && std::ranges::all_of(samples[column], is_on_a_level)) break;
    }
  }
  bool all = true;
  ForEachWeight(matrix,
                [&](float weight, int64_t column) { all &= IsLevel(weight / scales[column]); });
  return all ? std::optional(scales) : std::nullopt;
}

}  // namespace

std::optional<Int8Scales> ExactInt8Scales(const Matrix& matrix, int least_byte) {
  const ColumnRanges ranges(matrix);
  const std::optional<std::vector<float>> scales =
      ranges.are_whole ? std::vector<float>(matrix.columns, 1)
                       : GuessScales(matrix, ranges, INT8_MAX - least_byte);
  if (!scales) return std::nullopt;
  std::vector<float> offsets;
  for (int64_t column = 0; column < matrix.columns; ++column) {
    const float least = NearestLevel(ranges.high[column] / (*scales)[column]) - INT8_MAX;
    const float most =
        NearestLevel(ranges.low[column] / (*scales)[column]) - static_cast<float>(least_byte);
    if (!(least <= most)) return std::nullopt;
    offsets.push_back(std::clamp(0.0F, least, most));
  }
  return Int8Scales{*scales, std::move(offsets)};
}

// A few large weights leave the rest of their column too few levels. That is also the sign of
// inputs of very different sizes, which one scale for a row would serve as badly.
std::optional<Int8Scales> CloseInt8Scales(const Matrix& matrix) {
  const ColumnRanges ranges(matrix);
  std::vector<float> scales(matrix.columns);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    scales[column] = std::max(ranges.Peak(column) / INT8_MAX, 1e-30F);
  }
  double signal = 0;
  double error = 0;
  ForEachWeight(matrix, [&](float weight, int64_t column) {
    const float miss = weight - NearestLevel(weight / scales[column]) * scales[column];
    signal += weight * weight;
    error += miss * miss;
  });
  if (signal >= kLeastSignalToError * error)
    return Int8Scales{scales, std::vector<float>(matrix.columns)};
  return std::nullopt;
}

}  // namespace runnel
