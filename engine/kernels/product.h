// Covers a product with register tiles.
#pragma once

#include <cstdint>

#include "engine/kernels/steps.h"
#include "engine/kernels/tiles.h"

namespace runnel {

// The rows of one stream that go through a layer.
struct LayerRows {
  int count;
  // Row i starts at starts[i], or at in[i] if there is no table.
  const int32_t* starts;
  Rows in;
  Rows out;
  Rows other;
  // See ProductStep.
  int32_t column_stride = 0;
  int32_t scale = 0;
};

void Multiply(const TileSet& tiles, const Layer& layer, const LayerRows& rows,
              const ArenaBatch& batch);

}  // namespace runnel
