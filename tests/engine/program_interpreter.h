// The primitives as their comments define them, one scalar at a time.
#pragma once

#include <vector>

#include "engine/program/program.h"

namespace runnel {

// Holds every int64, uint64 and float64.
using Real = long double;

// The elements of `type` that `words` hold.
std::vector<Real> RealsIn(const std::vector<float>& words, DataType type);

// The outputs of a program that is not optimised, with sums unrounded. `inputs` are words.
// Recurrent layers must have the default activations.
std::vector<std::vector<Real>> Interpret(const Program& program,
                                         const std::vector<std::vector<float>>& inputs);

}  // namespace runnel
