// Sequences and tensors whose length a stream's data decides.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/ops/op.h"

namespace runnel {

// Takes a Ragged sequence as it is. A Sequence must have tensors of one shape, or none and a
// `like` to take their shape from.
Ragged AsRaggedSequence(const Item& sequence, const Ragged* like = nullptr);
// With zeros behind, up to `capacity`.
Ragged WithCapacity(Ragged ragged, int64_t capacity);

// `yes` where the scalar `condition` holds and otherwise `no`, if they differ at most in length.
std::optional<Ragged> SelectRagged(const Expr& condition, const Item& yes, const Item& no);

// Lowers a node that has a Ragged among its inputs. Nothing if there is no rule for that, in which
// case the node's own lowering hands it on or refuses it.
std::optional<Outputs> LowerOnRagged(const Op& op);

}  // namespace runnel
