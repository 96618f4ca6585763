// Between the streams' own memory and the arena.
#pragma once

#include <cstdint>

#include "engine/kernels/steps.h"

namespace runnel {

// `count` floats from each of kMaxLanes `streams` become `count` vectors. Lanes past the vector's
// length are not read.
void Interleave(const float* const* streams, int64_t count, float* vectors);
// The reverse. A null stream is skipped.
void Deinterleave(const float* vectors, int64_t count, float* const* streams);

// A bit for each lane that holds a NaN or an infinity in any vector of `count` floats.
uint32_t NonFiniteLanes(const float* values, int64_t count);

}  // namespace runnel
