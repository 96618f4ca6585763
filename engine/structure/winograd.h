// Convolutions by Winograd's F(2,3), which gives two outputs of three taps for four products:
//
//   m0 = (d0 - d2) * g0                  m3 = (d1 - d3) * g2
//   m1 = (d1 + d2) * (g0 + g1 + g2)/2    m2 = (d2 - d1) * (g0 - g1 + g2)/2
//   y0 = m0 + m1 + m2                    y1 = m1 - m2 - m3
//
// Each output still depends on its own window alone. Its rounding depends on its place in a tile,
// so this is not for an axis along which a stream may be cut.
#pragma once

#include <vector>

#include "engine/program/program.h"

namespace runnel {

// Marks the products of `program` that gain from it. Unless the model `has_fixed_shapes`, only
// those with square tiles: the width of any other may be time.
void ChooseWinograd(Program& program, bool has_fixed_shapes);

// For a marked product, a matrix for each point of a tile, row by row. Its rows are channels, or
// where tiles are not square, the channels of each tap along the width in turn.
std::vector<Matrix> WinogradWeights(const Product& product);

}  // namespace runnel
