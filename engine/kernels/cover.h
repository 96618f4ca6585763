// Covers a block of rows with register tiles, a panel of weights at a time.
#pragma once

#include "engine/kernels/steps.h"
#include "engine/kernels/tiles.h"

namespace runnel {

// The size of the next piece of `left`: the last two pieces are evened out.
inline int NextPiece(int left, int most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

// `job` points at the block's `rows`.
void CoverRows(const TileSet& tiles, const Panels& panels, TileJob& job, int rows,
               const ArenaBatch& batch);

// A lone row takes as long as reading the weights does, and after a ReLU most are not needed. A
// term of zero adds nothing to a sum, so the bits stay the same.
void CoverRowSkippingZeros(const TileSet& tiles, const Panels& panels, TileJob& job,
                           const ArenaBatch& batch);

}  // namespace runnel
