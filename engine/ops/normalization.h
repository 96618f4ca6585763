// Normalisation, as quantised and fused operators share it with the plain ones.
#pragma once

#include "engine/ops/expr.h"

namespace runnel {

// y = (x - mean) * inverse_deviation.
struct Standardized {
  Expr y;
  Expr mean;
  Expr inverse_deviation;
};

Standardized Standardize(const Expr& x, const Axes& axes, float epsilon);

Expr Softmax(const Expr& x, const Axes& axes);

}  // namespace runnel
