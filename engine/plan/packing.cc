#include "engine/plan/packing.h"

#include <bit>
#include <cmath>

#include "engine/plan/int8_scales.h"

namespace runnel {
namespace {

// Below either size, rounding the activations costs about what narrower products save.
constexpr int64_t kShallowestReduced = 64;
constexpr int64_t kNarrowestReduced = 128;
// Deeper sums of bytes could overflow.
constexpr int64_t kDeepestReduced = 1 << 16;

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

void PackInt8(const Matrix& matrix, const Int8Scales& scales, const Panels& panels,
              std::vector<float>& out) {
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

// In the order of memory, and with no early exit, so that it vectorises.
bool IsFinite(const Matrix& matrix) {
  const bool by_rows = matrix.column_stride <= matrix.row_stride;
  int flawed = 0;
  for (int64_t i = 0; i < (by_rows ? matrix.rows : matrix.columns); ++i) {
    for (int64_t j = 0; j < (by_rows ? matrix.columns : matrix.rows); ++j) {
      flawed |= static_cast<int>(!std::isfinite(by_rows ? matrix.at(i, j) : matrix.at(j, i)));
    }
  }
  return flawed == 0;
}

}  // namespace

const Packer::Packed& Packer::Pack(const Matrix& matrix, bool takes_bytes) {
  Packed& packed = packed_[{matrix.data, matrix.offset, matrix.rows, matrix.columns,
                            matrix.row_stride, matrix.column_stride, takes_bytes}];
  if (packed.data) return packed;
  const bool finite = IsFinite(matrix);
  const auto may_use = [&](Precision precision) {
    return finite && matrix.rows >= kShallowestReduced && matrix.rows <= kDeepestReduced &&
           matrix.columns >= kNarrowestReduced && HasDotProducts(precision);
  };
  std::optional<Int8Scales> scales;
  if (takes_bytes && may_use(Precision::kInt8)) scales = ExactInt8Scales(matrix);
  if (!scales && precision_ == Precision::kInt8 && may_use(precision_))
    scales = CloseInt8Scales(matrix);
  const bool is_bfloat16 = precision_ == Precision::kBFloat16 && may_use(precision_);
  const Precision precision = scales        ? Precision::kInt8
                              : is_bfloat16 ? precision_
                                            : Precision::kFloat32;

  packed.panels = Panels(matrix.rows, matrix.columns, precision);
  std::vector<float> out(packed.panels.floats());
  if (scales) {
    PackInt8(matrix, *scales, packed.panels, out);
  } else if (is_bfloat16) {
    PackBFloat16(matrix, packed.panels, out);
  } else {
    ForEachInPanels(packed.panels, matrix.rows, [&](int64_t index, int64_t row, int64_t column) {
      out[index] = matrix.at(row, column);
    });
  }
  packed_bytes_ += std::ssize(out) * int64_t{sizeof(float)};
  packed.data = store_.Share(out);
  if (!finite) not_finite_.insert(packed.data.get());
  return packed;
}

}  // namespace runnel
