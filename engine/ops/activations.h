// The eleven activations that are both operators and attributes of other operators.
#pragma once

#include <span>
#include <string>

#include "engine/ops/expr.h"
#include "engine/program/cell.h"

namespace runnel {

// `name` may be in any letter case. Takes from the front of `alphas` and `betas` the values that
// the function uses, and has the operator's defaults once they run out.
Activation ReadActivation(const std::string& name, std::span<const float>& alphas,
                          std::span<const float>& betas);

Expr Activate(const Activation& activation, const Expr& x);

Expr Gelu(const Expr& x, bool approximate);

}  // namespace runnel
