// The register-tile kernel, in every shape that fits the instruction set's registers.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "engine/kernels/steps.h"

namespace runnel {

// A layer, and a block of rows for it.
struct TileJob {
  static constexpr int kMaxRows = 64;

  const int32_t* terms;
  int32_t words;
  // Floats in a row of the panel in hand.
  int32_t pitch;
  // From a row's start to its weights past Panels::kLargePitch, which may be in the next panel.
  int64_t upper_half;
  // In an interleaved tile, from one column to the next in `out` and `other`.
  int32_t column_stride;
  // In the next panel. A tile of many rows has time to fetch one cache line for each term.
  const float* ahead;
  std::span<const Finish> finishes;
  // See Panels.
  bool has_offsets;
  // For finishes whose columns are a stream's data.
  const float* arena;
  std::array<const float*, kMaxRows> in;
  std::array<float*, kMaxRows> out;
  std::array<const float*, kMaxRows> other;
  std::array<const float*, kMaxRows> scale;
};

// Computes a tile's rows from `row`, and its vectors of the output from `vector`, whose first
// weight is at `weights`.
using TileKernel = void (*)(const TileJob& job, const float* weights, int row, int vector);

struct TileSet {
  static constexpr int kMaxRows = 8;

  int lanes;
  // By rows, then vectors; null where the tile would spill. An interleaved tile has a power of two
  // of vectors.
  using Kernels = std::array<std::array<TileKernel, kMaxLanes + 1>, kMaxRows + 1>;
  struct Shapes {
    Kernels kernels;
    std::array<int, kMaxLanes + 1> most_rows;
    std::array<int, kMaxRows + 1> most_vectors;
  };
  std::array<Shapes, 3> by_precision;
  // Separate, float32, for a large matrix whose panel is read once: fetches
  // all of it ahead of its use, and then the start of the next.
  Kernels streaming;
  // Separate, float32, one row: each term's weights are in the panel's row of that number, so that
  // terms can be left out.
  Kernels skipping;
  // Lists the terms of a contiguous row that are not zero, with room for a vector more, and returns
  // their number.
  int (*list_terms)(const float* row, int depth, int32_t* terms);
};

const TileSet& Tiles(bool interleaved);

}  // namespace runnel
