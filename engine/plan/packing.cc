#include "engine/plan/packing.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "engine/error.h"

namespace runnel {
namespace {

// Below either size, rounding the activations costs about what narrower products save.
constexpr int64_t kShallowestReduced = 64;
constexpr int64_t kNarrowestReduced = 128;
// The same for a layer whose activations the model rounds anyway.
constexpr int64_t kShallowestOfBytes = 16;
constexpr int64_t kNarrowestOfBytes = 16;
constexpr int64_t kFewestWeightsOfBytes = 1 << 10;
// Deeper sums of bytes could overflow.
constexpr int64_t kDeepestReduced = 1 << 15;

int64_t BytesOf(const Panels& panels) { return panels.floats() * int64_t{sizeof(float)}; }

// Sets term `term` of `word`.
template <class Term>
void SetTerm(float* word, int64_t term, Term value) {
  std::memcpy(reinterpret_cast<std::byte*>(word) + term * sizeof(Term), &value, sizeof(Term));
}

}  // namespace

int64_t IndexInPanels(const Panels& panels, int64_t row, int64_t column) {
  const int32_t within = static_cast<int32_t>(column) % panels.panel_width;
  const auto first = static_cast<int32_t>(column - within);
  return int64_t{first} * panels.rows + row * panels.WidthAt(first) + within;
}

// Calls `put(words, term, column, weights)` for runs of weights that are each that term of
// neighbouring words.
template <class Put>
PackedMatrix Packer::Fill(const Matrix& matrix, const Panels& panels, Put put) {
  if (packed_bytes_ + table_bytes_ + BytesOf(panels) > memory_bytes_) {
    throw LimitError(
        absl::StrCat("packed for this machine, the weights take more than the model's "
                     "memory limit of ",
                     memory_bytes_, " bytes"));
  }
  const std::shared_ptr<float> data = store_.Allocate(panels.floats());
  bool is_finite = true;
  ForEachRun(matrix, [&](int64_t row, int64_t column, std::span<const float> weights) {
    is_finite &= AllAreFinite(weights);
    while (!weights.empty()) {
      const int64_t count =
          std::min(panels.panel_width - column % panels.panel_width, std::ssize(weights));
      put(data.get() + IndexInPanels(panels, row % panels.words, column), row / panels.words,
          column, weights.first(count));
      column += count;
      weights = weights.subspan(count);
    }
  });
  return {panels, data, is_finite};
}

PackedMatrix Packer::InFloat32(const Matrix& matrix, const Panels& panels) {
  return Fill(matrix, panels, [](float* words, int64_t, int64_t, std::span<const float> weights) {
    std::ranges::copy(weights, words);
  });
}

PackedMatrix Packer::InBFloat16(const Matrix& matrix) {
  return Fill(matrix, {matrix.rows, matrix.columns, Precision::kBFloat16},
              [](float* words, int64_t term, int64_t, std::span<const float> weights) {
                for (const float weight : weights) {
                  SetTerm<uint16_t>(words++, term,
                                    (std::bit_cast<uint32_t>(weight) + 0x8000) >> 16);
                }
              });
}

PackedMatrix Packer::InInt8(const Matrix& matrix, const Int8Scales& levels) {
  const std::vector<float>& scales = levels.scales;
  const std::vector<float>& offsets = levels.offsets;
  Panels panels(matrix.rows, matrix.columns, Precision::kInt8);
  panels.has_offsets = std::ranges::count(offsets, 0.0F) < matrix.columns;
  std::vector<float> sums(matrix.columns);
  PackedMatrix packed =
      Fill(matrix, panels,
           [&](float* words, int64_t term, int64_t column, std::span<const float> weights) {
             const float* scale = &scales[column];
             const float* offset = &offsets[column];
             float* sum = &sums[column];
             for (const float weight : weights) {
               const float byte = NearestLevel(weight / *scale++) - *offset++;
               *sum++ += byte;
               SetTerm(words++, term, static_cast<int8_t>(byte));
             }
           });
  float* data = packed.data.get();
  for (int64_t column = 0; column < matrix.columns; ++column) {
    data[IndexInPanels(panels, panels.words, column)] = scales[column];
    SetTerm(data + IndexInPanels(panels, panels.words + 1, column), 0,
            static_cast<int32_t>(sums[column]));
    SetTerm(data + IndexInPanels(panels, panels.words + 2, column), 0,
            static_cast<int32_t>(offsets[column]));
  }
  return packed;
}

const SharedPacked& Packer::Share(WeightsId id, int64_t& total_bytes,
                                  const std::function<PackedMatrix()>& pack) {
  SharedPacked& packed = packed_[id];
  if (packed) return packed;
  packed = store_.Share(id, [&] { return std::make_shared<const PackedMatrix>(pack()); });
  total_bytes += BytesOf(packed->panels);
  if (!packed->is_finite) not_finite_.insert(packed->data.get());
  return packed;
}

const SharedPacked& Packer::Pack(const Matrix& matrix, bool takes_bytes) {
  const auto may_use = [&](Precision precision, int64_t shallowest, int64_t narrowest) {
    return matrix.rows >= shallowest && matrix.rows <= kDeepestReduced &&
           matrix.columns >= narrowest && HasDotProducts(precision);
  };
  const bool tries_bytes = takes_bytes && matrix.rows * matrix.columns >= kFewestWeightsOfBytes &&
                           may_use(Precision::kInt8, kShallowestOfBytes, kNarrowestOfBytes);
  const Precision wanted =
      may_use(precision_, kShallowestReduced, kNarrowestReduced) ? precision_ : Precision::kFloat32;
  const WeightsId id = matrix.id().With({static_cast<int64_t>(wanted), tries_bytes ? 1 : 0});
  return Share(id, packed_bytes_, [&] {
    std::optional<Int8Scales> scales =
        tries_bytes ? ExactInt8Scales(matrix, LeastInt8Weight()) : std::nullopt;
    if (!scales && wanted == Precision::kInt8) scales = CloseInt8Scales(matrix);
    if (scales) return InInt8(matrix, *scales);
    if (wanted == Precision::kBFloat16) {
      if (PackedMatrix packed = InBFloat16(matrix); packed.is_finite) return packed;
    }
    return InFloat32(matrix, {matrix.rows, matrix.columns, Precision::kFloat32});
  });
}

const SharedPacked& Packer::PackRows(const Matrix& matrix) {
  return Share(matrix.id(), table_bytes_, [&] {
    Panels one(matrix.rows, matrix.columns, Precision::kFloat32);
    one.padded_width = one.panel_width = one.width;
    one.last_panel = 0;
    return InFloat32(matrix, one);
  });
}

}  // namespace runnel
