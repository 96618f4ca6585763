#include "engine/ops/matrices.h"

#include "engine/ops/families.h"

namespace runnel {

Expr ScaledProduct(const Op& op, const Expr& a, const Expr& b) {
  const Expr left = op.Flag("transA") && a.rank() > 1 ? a.MoveAxis(a.Axis(-1), a.Axis(-2)) : a;
  const Expr product = MatMul(left, b, op.Flag("transB"));
  const float alpha = op.Float("alpha", 1);
  return IsFloat(a.type()) || alpha == 1 ? product * alpha
                                         : (product.ToReal() * alpha).Cast(a.type());
}

Expr Gemm(const Op& op) {
  Expr product = ScaledProduct(op, op.Input(0), op.Input(1, 2));
  const float beta = op.Float("beta", 1);
  if (!op.Has(2) || beta == 0) return product;
  Expr sum = product + (beta == 1 ? op.Input(2) : op.Input(2).ToReal() * beta);
  CheckShapeIs("the sum with C", sum, product.shape());
  return sum;
}

Outputs LowerMatMul(const Op& op) { return MatMul(op.Input(0), op.Input(1)); }
Outputs LowerGemm(const Op& op) { return Gemm(op); }

}  // namespace runnel
