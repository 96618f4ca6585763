#include "engine/values/matrix.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "engine/values/derived_weights.h"

namespace runnel {
namespace {

// Stays in L2.
constexpr int64_t kWeightsAtOnce = 64 << 10;
// A matrix that lies column by column is turned round in blocks of these sizes, which stay in L1.
constexpr int64_t kColumnsTurned = 64;
constexpr int64_t kRowsTurned = 32;

using RunVisitor = std::function<void(int64_t, int64_t, std::span<const float>)>;

void VisitByRows(const Matrix& matrix, const RunVisitor& visit) {
  const Weights::Reader read = matrix.data->Open();
  std::vector<float> piece;
  for (int64_t first = 0; first < matrix.data->size(); first += kWeightsAtOnce) {
    piece.resize(std::min(kWeightsAtOnce, matrix.data->size() - first));
    read(first, piece);
    for (int64_t done = 0; done < std::ssize(piece);) {
      const int64_t column = (first + done) % matrix.columns;
      const int64_t count = std::min(matrix.columns - column, std::ssize(piece) - done);
      visit((first + done) / matrix.columns, column, std::span(piece).subspan(done, count));
      done += count;
    }
  }
}

// `piece` is [width,height], and starts at (`row`,`column`) of the matrix.
void VisitTurned(const float* piece, int64_t width, int64_t height, int64_t row, int64_t column,
                 const RunVisitor& visit) {
  float block[kRowsTurned][kColumnsTurned];
  for (int64_t done = 0; done < height; done += kRowsTurned) {
    const int64_t count = std::min(kRowsTurned, height - done);
    for (int64_t j = 0; j < width; ++j) {
      const float* from = piece + j * height + done;
      for (int64_t i = 0; i < count; ++i) block[i][j] = from[i];
    }
    for (int64_t i = 0; i < count; ++i) visit(row + done + i, column, {block[i], block[i] + width});
  }
}

void VisitByColumns(const Matrix& matrix, const RunVisitor& visit) {
  constexpr int64_t kMostRows = 4 * kWeightsAtOnce / kColumnsTurned;
  const Weights::Reader read = matrix.data->Open();
  std::vector<float> piece;
  for (int64_t column = 0; column < matrix.columns; column += kColumnsTurned) {
    const int64_t width = std::min(kColumnsTurned, matrix.columns - column);
    for (int64_t row = 0; row < matrix.rows; row += kMostRows) {
      const int64_t height = std::min(kMostRows, matrix.rows - row);
      piece.resize(width * height);
      const int64_t together = height == matrix.rows ? width : 1;
      for (int64_t j = 0; j < width; j += together) {
        read(matrix.OffsetOf(row, column + j),
             std::span(piece).subspan(j * height, together * height));
      }
      VisitTurned(piece.data(), width, height, row, column, visit);
    }
  }
}

}  // namespace

Matrix Matrix::ByRows(SharedWeights data, int64_t columns) {
  const int64_t rows = data->size() / columns;
  if (auto turned = Untransposed(data, rows)) return {*std::move(turned), rows, columns, true};
  return {std::move(data), rows, columns, false};
}

Matrix Matrix::ByColumns(SharedWeights data, int64_t rows) {
  return ByRows(std::move(data), rows).Transposed();
}

Matrix Matrix::Columns(int64_t first, int64_t count) const {
  const Strided positions = by_columns ? Strided::Run(first * rows, count * rows)
                                       : Strided(first, {rows, count}, {columns, 1});
  return {ViewOf(data, positions), rows, count, by_columns};
}

Matrix Matrix::Rows(std::vector<int64_t> kept) const {
  const int64_t count = std::ssize(kept);
  return {TakeFrom(data, rows, by_columns ? 1 : columns, std::move(kept)), count, columns,
          by_columns};
}

float MatrixSampler::at(int64_t row, int64_t column) const {
  float weight = 0;
  read_(matrix_.OffsetOf(row, column), {&weight, 1});
  return weight;
}

void ForEachRun(const Matrix& matrix, const RunVisitor& visit) {
  matrix.by_columns ? VisitByColumns(matrix, visit) : VisitByRows(matrix, visit);
}

// Only an exponent of all ones carries into the sign. Two at a time, and with no branch, since this
// meets every weight.
bool AllAreFinite(std::span<const float> weights) {
  constexpr uint64_t kInBoth = 0x100000001;
  const auto carried = [](uint64_t bits) {
    return (bits & 0x7f800000 * kInBoth) + (kInBoth << 23);
  };
  uint64_t signs = weights.empty() ? 0 : carried(std::bit_cast<uint32_t>(weights.back()));
  for (size_t i = 0; i + 1 < weights.size(); i += 2) {
    uint64_t pair = 0;
    std::memcpy(&pair, &weights[i], sizeof(pair));
    signs |= carried(pair);
  }
  return (signs & kInBoth << 31) == 0;
}

bool AllAreFinite(const Matrix& matrix) {
  return *matrix.data->Recall(matrix.id(), [&] {
    bool all = true;
    ForEachRun(matrix, [&](int64_t, int64_t, auto weights) { all &= AllAreFinite(weights); });
    return all;
  });
}

}  // namespace runnel
