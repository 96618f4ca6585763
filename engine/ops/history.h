// Lowers what exporters write where a model needs earlier steps, as sites that can be carried.
#pragma once

#include <optional>
#include <vector>

#include "engine/ops/op.h"

namespace runnel {

// The two operators of graph/baked_cells.h.
Lowering LowerStateStart, LowerStateEnd;
// Whether the constant that the first reads is a cell's state.
bool StartsState(const Op& op);

// If the node's `input` is x[:-k] along `axis`, and `front` has k steps, returns front and x
// joined and then cut to the length of x. That is the same, but it shows that a step was held back.
std::optional<Expr> Delay(const Op& op, int input, const Expr& front, int axis);

}  // namespace runnel
