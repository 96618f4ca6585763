// The constant operand of a product.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "engine/values/weights.h"

namespace runnel {

// Cheap to copy. Neither size is zero.
struct Matrix {
  // Row by row, or column by column.
  SharedWeights data;
  int64_t rows = 0;
  int64_t columns = 0;
  bool by_columns = false;

  // Both see through weights that are a transpose, so that packing reads the file in order.
  static Matrix ByRows(SharedWeights data, int64_t columns);
  static Matrix ByColumns(SharedWeights data, int64_t rows);

  WeightsId id() const { return data->id().With({rows, by_columns ? 1 : 0}); }
  int64_t OffsetOf(int64_t row, int64_t column) const {
    return by_columns ? column * rows + row : row * columns + column;
  }

  // None of these reads an element.
  Matrix Transposed() const { return {data, columns, rows, !by_columns}; }
  Matrix Columns(int64_t first, int64_t count) const;
  Matrix Rows(std::vector<int64_t> kept) const;
};

// Reads a few elements, in any order.
class MatrixSampler {
 public:
  explicit MatrixSampler(Matrix matrix) : matrix_(std::move(matrix)), read_(matrix_.data->Open()) {}
  float at(int64_t row, int64_t column) const;

 private:
  Matrix matrix_;
  Weights::Reader read_;
};

// Holds all of the elements.
struct LoadedMatrix : Matrix {
  explicit LoadedMatrix(const Matrix& matrix) : Matrix(matrix), values(data->ReadAll()) {}
  float at(int64_t row, int64_t column) const { return (*values)[OffsetOf(row, column)]; }

  SharedFloats values;
};

// Reads all of `matrix` with little memory, as parts of rows: `weights` are in `row`, from `column`
// on. Each column's rows come in rising order.
void ForEachRun(
    const Matrix& matrix,
    const std::function<void(int64_t row, int64_t column, std::span<const float> weights)>& visit);

// Zero times any other weight is NaN, so a term that is zero cannot be left out.
bool AllAreFinite(std::span<const float> weights);
bool AllAreFinite(const Matrix& matrix);

}  // namespace runnel
