// Fourier transforms, as two rounds of small products.
#pragma once

#include <optional>

#include "engine/program/builder.h"

namespace runnel {

// Transforms x [rows,n,1] (real) or [rows,n,2] (complex) to all n bins, [rows,n,2]. The inverse is
// scaled by 1/n.
Value Dft(Builder& builder, const Value& x, bool inverse);

// The product [rows,columns] of `a` and `weights`, if these are a windowed Fourier basis.
std::optional<Value> MultiplyByFourierBasis(Builder& builder, const Grid& a, const Matrix& weights);

}  // namespace runnel
