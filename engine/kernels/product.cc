#include "engine/kernels/product.h"

#include <algorithm>
#include <bit>

#include "engine/kernels/pack_row.h"

namespace runnel {
namespace {

// Each element of a wide row is a cache line, so fewer rows stay in L1 across the columns.
constexpr int kWideBlockRows = 24;

// The size of the next piece of `left`: the last two pieces are evened out.
int NextPiece(int left, int most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

void CoverBlock(const TileSet& tiles, Precision precision, const TileJob& job, int rows,
                int vectors, bool wide) {
  // A few rows share one tile, which reads each weight once. Many take the tile with the fewest
  // loads for each multiply-add.
  const bool few = rows <= TileSet::kMaxRows && tiles.most_vectors[rows] > 2;
  const int most_vectors =
      tiles.most_vectors[few ? rows : tiles.most_rows[std::min(4, tiles.lanes)]];
  for (int vector = 0; vector < vectors;) {
    const int left = vectors - vector;
    const int width = wide
                          ? static_cast<int>(std::bit_floor<unsigned>(std::min(left, most_vectors)))
                          : NextPiece(left, most_vectors);
    for (int row = 0; row < rows;) {
      const int height = NextPiece(rows - row, tiles.most_rows[width]);
      tiles.by_precision[static_cast<int>(precision)][height][width](job, row, vector);
      row += height;
    }
    vector += width;
  }
}

}  // namespace

void Multiply(const TileSet& tiles, const Layer& layer, const LayerRows& rows, const Batch& batch) {
  const int width = layer.weights.width;
  const int vectors =
      batch.wide ? width : (width + tiles.lanes - 1) >> std::countr_zero<unsigned>(tiles.lanes);
  const int block_rows = batch.wide ? kWideBlockRows : TileJob::kMaxRows;
  TileJob job;
  job.panels = layer.weights.data.In(batch.arena);
  job.terms = layer.terms.data();
  job.words = layer.weights.words();
  job.panel_rows = layer.weights.rows();
  job.finishes = layer.finishes;
  job.arena = batch.arena;
  int left = rows.count * batch.arenas;
  int wanted = NextPiece(left, block_rows);
  int filled = 0;
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    for (int row = 0; row < rows.count; ++row) {
      job.in[filled] = arena + (rows.starts != nullptr ? rows.starts[row] : rows.in[row]);
      if (layer.weights.precision != Precision::kFloat32) {
        PackRow(layer.weights, job.in[filled], arena + layer.packed_rows[row]);
        job.in[filled] = arena + layer.packed_rows[row];
      }
      job.out[filled] = arena + rows.out[row];
      job.other[filled] = arena + rows.other[row];
      if (++filled < wanted) continue;
      CoverBlock(tiles, layer.weights.precision, job, filled, vectors, batch.wide);
      left -= filled;
      wanted = NextPiece(left, block_rows);
      filled = 0;
    }
  }
}

void RunStep(const ProductStep& step, const Batch& batch) {
  Multiply(Tiles(batch.wide), step.layer,
           {static_cast<int>(step.starts.size()), step.starts.data(), {}, step.out, step.other},
           batch);
}

void RunStep(const BlasStep& step, const Batch& batch) {
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    BlasMultiply(step.shape, step.a.In(arena), step.b.In(arena), arena + step.out);
  }
}

}  // namespace runnel
