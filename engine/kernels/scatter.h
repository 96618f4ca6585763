// Writes rows at places that a stream's data decides, in its arena or straight into its state.
#pragma once

#include "engine/kernels/steps.h"

namespace runnel {

// The next three work on one stream of `batch`. A patch may be followed by more on the same state.

// Keeps what it overwrites, in the arena.
void ApplyPatch(const StatePatch& patch, const ArenaBatch& batch, int stream);
// Puts that back. Patches are undone in the opposite order.
void UndoPatch(const StatePatch& patch, const ArenaBatch& batch, int stream);
// Whether the rows that the patch names now hold what state may.
bool IsSoundPatch(const StatePatch& patch, const ArenaBatch& batch, int stream);

}  // namespace runnel
