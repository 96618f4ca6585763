// Matrix products and sliding windows. All are computed in float32, whatever the operands' types.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/program/builder.h"

namespace runnel {

// NumPy's matmul. With `transpose_b`, b's last two axes are swapped, at no cost for weights. Add a
// bias with Apply: the optimiser folds it in.
Value MatMul(Builder& builder, const Value& a, const Value& b, bool transpose_b = false);

// MatMul, where each row of `a` holds whole numbers that, together with zero, span at most 255.
Value MatMulOfBytes(Builder& builder, const Value& a, const Value& b);

// One entry for each spatial axis. The input is already padded.
struct Window {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
};

// x [N,C,*spatial] and weights [M,C/groups,*kernel] give [N,M,*positions].
Value Convolve(Builder& builder, const Value& x, const Value& weights, const Window& window,
               int64_t groups);

// x [N,C,*spatial] gives [N,C,*positions].
Value Pool(Builder& builder, ReduceOp op, const Value& x, const Shape& kernel,
           const Window& window);

}  // namespace runnel
