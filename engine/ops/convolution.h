// Convolution, as quantised and fused operators share it with the plain one.
#pragma once

#include "engine/ops/op.h"

namespace runnel {

// ONNX's Conv without its bias, by the node's attributes.
Expr Conv(const Op& op, const Expr& x, const Expr& weights);
// Adds input `index`, if the node has it, to each channel.
Expr AddChannelBias(const Op& op, const Expr& y, int index);

}  // namespace runnel
