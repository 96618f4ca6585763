// Matrix products that quantised and fused operators share with the plain ones.
#pragma once

#include "engine/ops/op.h"

namespace runnel {

// a times b, each transposed if the node's transA or transB says so, times its alpha.
Expr ScaledProduct(const Op& op, const Expr& a, const Expr& b);

Expr Gemm(const Op& op);

}  // namespace runnel
