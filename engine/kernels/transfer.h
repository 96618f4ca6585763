// Between the streams' own memory and the arena.
#pragma once

#include <cstdint>
#include <span>

#include "engine/kernels/steps.h"

namespace runnel {

// Rows of consecutive elements of each stream of a batch.
struct Stretch {
  int32_t in_arena;
  int32_t count;
  int32_t rows = 1;
  // From one row to the next, in a stream's memory and in the arena.
  int32_t stream_step = 0;
  int32_t arena_step = 0;
};

// May overwrite up to a vector past each row.
void LoadStreams(std::span<const float* const> streams, Stretch stretch, const ArenaBatch& batch);
// A null stream is skipped.
void StoreStreams(std::span<float* const> streams, Stretch stretch, const ArenaBatch& batch);

// A bit for each stream that has a NaN or an infinity there.
uint64_t NonFiniteStreams(Stretch stretch, const ArenaBatch& batch);

}  // namespace runnel
