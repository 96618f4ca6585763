// Products that skip the zeros in their weights.
#pragma once

#include <optional>

#include "engine/program/builder.h"

namespace runnel {

// The product [rows,columns] of `a` and `weights`, as one smaller product for each band of columns,
// if that at least halves the work. Filter banks and block-diagonal weights qualify.
std::optional<Value> MultiplyBySparse(Builder& builder, const Grid& a, const Matrix& weights);

// Leaves only these terms in each of the product's sums.
void KeepTerms(Product& product, const std::vector<int64_t>& terms);

}  // namespace runnel
