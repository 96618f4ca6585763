// Decides which integers need the exact path, and keeps that path apart from the float kernels.
#pragma once

#include "engine/program/program.h"

namespace runnel {

// Moves to float32 each integer operation whose operands and result are provably small, such as
// the sum of a mask or what follows `id % 1000`. Then adds casts, so that no float kernel reads an
// exact slot, and so that each output and each table is held in one way. No result changes.
void SeparateExactValues(Program& program);

}  // namespace runnel
