// The primitives as their comments define them, one scalar at a time.
#pragma once

#include <vector>

#include "engine/program/program.h"

namespace runnel {

// The outputs of a program that is not optimised, with sums in float64. Recurrent layers must have
// the default activations.
std::vector<std::vector<double>> Interpret(const Program& program,
                                           const std::vector<std::vector<float>>& inputs);

}  // namespace runnel
