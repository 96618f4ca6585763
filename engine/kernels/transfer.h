// Between the streams' own memory and the arena.
#pragma once

#include <cstdint>
#include <span>

#include "engine/kernels/steps.h"

namespace runnel {

// Consecutive elements of each stream of a batch.
struct Stretch {
  int32_t in_arena;
  int32_t count;
};

// May overwrite up to a vector past the stretch.
void LoadStreams(std::span<const float* const> streams, Stretch stretch, const ArenaBatch& batch);
// A null stream is skipped.
void StoreStreams(std::span<float* const> streams, Stretch stretch, const ArenaBatch& batch);

// A bit for each stream that has a NaN or an infinity there.
uint64_t NonFiniteStreams(Stretch stretch, const ArenaBatch& batch);

}  // namespace runnel
