// Rounds rows of activations to a layer's precision.
#pragma once

#include <span>

#include "engine/kernels/steps.h"

namespace runnel {

// Writes each of `rows` to `packed`, in words as the layer's weights are, and points it there.
//
// An int8 activation is step * (byte + zero). Three more words hold the row's step, its zero and,
// if the weights have offsets, the sum of its levels, the last two as integers.
void PackRows(const Layer& layer, bool interleaved, float* arena, std::span<const float*> rows,
              Rows packed);

}  // namespace runnel
