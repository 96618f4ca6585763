#include "engine/structure/sparse.h"

#include <algorithm>

#include "engine/algebra/movement.h"

namespace runnel {
namespace {

constexpr int64_t kBandColumns = 16;
constexpr int64_t kSmallestMatrix = 2048;

// Spares dense weights a full scan.
bool LooksSparse(const Matrix& weights) {
  constexpr int64_t kSamples = 64;
  const MatrixSampler sampler(weights);
  int zeros = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    zeros += sampler.at(i * weights.rows / kSamples,
                        i * 37 % kSamples * weights.columns / kSamples) == 0;
  }
  return zeros >= kSamples / 4;
}

// For each band of columns, the rows with any weight there; row 0 if there is none.
using UsedRows = std::vector<std::vector<int64_t>>;

// Nothing unless bands at least halve the work.
std::optional<UsedRows> FindBands(const Matrix& weights) {
  if (!LooksSparse(weights)) return std::nullopt;
  UsedRows bands((weights.columns + kBandColumns - 1) / kBandColumns);
  std::vector<bool> is_used(bands.size() * weights.rows);
  ForEachRun(weights, [&](int64_t row, int64_t column, std::span<const float> run) {
    for (const float weight : run) {
      if (weight != 0) is_used[column / kBandColumns * weights.rows + row] = true;
      ++column;
    }
  });
  int64_t work = 0;
  for (int64_t band = 0; band < std::ssize(bands); ++band) {
    for (int64_t row = 0; row < weights.rows; ++row) {
      if (is_used[band * weights.rows + row]) bands[band].push_back(row);
    }
    if (bands[band].empty()) bands[band].push_back(0);
    work += std::ssize(bands[band]) * std::min(kBandColumns, weights.columns - band * kBandColumns);
    if (work * 2 > weights.rows * weights.columns) return std::nullopt;
  }
  return bands;
}

}  // namespace

std::optional<Value> MultiplyBySparse(Builder& builder, const Grid& a, const Matrix& weights) {
  if (weights.rows * weights.columns < kSmallestMatrix) return std::nullopt;
  const auto bands = weights.data->Recall(weights.id(), [&] { return FindBands(weights); });
  if (!*bands) return std::nullopt;
  std::vector<Value> parts;
  for (const std::vector<int64_t>& used : **bands) {
    const int64_t first = std::ssize(parts) * kBandColumns;
    Product band{a, weights.Columns(first, std::min(kBandColumns, weights.columns - first))};
    KeepTerms(band, used);
    const Shape shape = {std::ssize(a.rows), band.weights.columns};
    parts.push_back(builder.Emit(std::move(band), DataType::kFloat32, shape));
  }
  return Concat(builder, parts, 1);
}

void KeepTerms(Product& product, const std::vector<int64_t>& terms) {
  std::vector<int32_t> columns;
  columns.reserve(terms.size());
  for (const int64_t term : terms) columns.push_back(product.a.columns[term]);
  product.a.columns = std::move(columns);
  product.weights = product.weights.Rows(terms);
}

}  // namespace runnel
