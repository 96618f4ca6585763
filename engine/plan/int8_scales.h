// Chooses the step between the int8 levels of each column of a matrix.
#pragma once

#include <optional>
#include <vector>

#include "engine/values/matrix.h"

namespace runnel {

// For each column: a weight is scale * (byte + offset), and its level is the sum in brackets.
struct Int8Scales {
  std::vector<float> scales;
  std::vector<float> offsets;
};

// The nearest whole number, with halves going to even, up to 2^22 in size. Unlike std::rint, it is
// no call on the oldest x86-64.
inline float NearestLevel(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

// Scales that lose nothing, if the weights were quantised and need no byte under `least_byte`.
std::optional<Int8Scales> ExactInt8Scales(const Matrix& matrix, int least_byte);

// Scales that round the weights with at least 30 dB of signal to error, if there are any.
std::optional<Int8Scales> CloseInt8Scales(const Matrix& matrix);

}  // namespace runnel
