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

void CoverBlock(const TileSet& tiles, const TileSet::Kernels& kernels, const Panels& panels,
                TileJob& job, int rows, const Batch& batch) {
  // A few rows share one tile, which reads each weight once. Many take the tile with the fewest
  // loads for each multiply-add.
  const bool few = rows <= TileSet::kMaxRows && tiles.most_vectors[rows] > 2;
  const int most_vectors =
      tiles.most_vectors[few ? rows : tiles.most_rows[std::min(4, tiles.lanes)]];

  const float* data = panels.data.In(batch.arena);
  // A wide vector is one column.
  const int shift = batch.wide ? 0 : std::countr_zero<unsigned>(tiles.lanes);
  for (int passed = 0; passed <= panels.last_panel; passed += panels.panel_width) {
    const int first = batch.backwards ? panels.last_panel - passed : passed;
    const float* weights = data + int64_t{first} * panels.rows;
    job.pitch = panels.WidthAt(first);
    // The next panel is on its way to L2 while this one is used.
    const int next = passed == panels.last_panel
                         ? first
                         : first + (batch.backwards ? -1 : 1) * panels.panel_width;
    job.ahead = data + int64_t{next} * panels.rows;
    const float* fetched = job.ahead + int64_t{panels.WidthAt(next)} * panels.rows;
    int vector = first >> shift;
    for (int left = batch.wide ? std::min(job.pitch, panels.width - first) : job.pitch >> shift;
         left > 0;) {
      const int width =
          batch.wide ? static_cast<int>(std::bit_floor<unsigned>(std::min(left, most_vectors)))
                     : NextPiece(left, most_vectors);
      for (int row = 0; row < rows;) {
        const int height = NextPiece(rows - row, tiles.most_rows[width]);
        kernels[height][width](job, weights, row, vector);
        row += height;
        job.ahead += int64_t{job.words} * kMaxLanes;
        if (job.ahead >= fetched) job.ahead = fetched - int64_t{job.words} * kMaxLanes;
      }
      weights += width << shift;
      vector += width;
      left -= width;
    }
  }
}

// A lone row takes as long as reading the weights does, and after a ReLU most are not needed. A
// term of zero adds nothing to a sum, so the bits stay the same.
void CoverLoneRow(const TileSet& tiles, const Panels& panels, TileJob& job, const Batch& batch) {
  std::array<int32_t, Layer::kDeepestToSkip + kMaxLanes> terms;
  const int count = tiles.list_terms(job.in[0], panels.depth, terms.data());
  if (count == 0) terms[0] = 0;
  job.terms = terms.data();
  job.words = std::max(count, 1);
  CoverBlock(tiles, tiles.skipping, panels, job, 1, batch);
  job.terms = nullptr;
}

}  // namespace

Panels::Panels(int64_t depth, int64_t width, Precision precision)
    : precision(precision), depth(static_cast<int32_t>(depth)), width(static_cast<int32_t>(width)) {
  const auto pieces = [](int32_t whole, int32_t piece) { return (whole + piece - 1) / piece; };
  const int lanes = VectorLanes();
  const int32_t vectors = pieces(this->width, lanes);
  words = pieces(this->depth, TermsPerWord(precision));
  rows = words + (precision == Precision::kInt8 ? 2 : 0);
  padded_width = vectors * lanes;
  panel_width = pieces(vectors, pieces(vectors, kMostVectors)) * lanes;
  last_panel = (padded_width - 1) / panel_width * panel_width;
}

void Multiply(const TileSet& tiles, const Layer& layer, const LayerRows& rows, const Batch& batch) {
  const int block_rows = batch.wide ? kWideBlockRows : TileJob::kMaxRows;
  TileJob job;

  job.terms = layer.terms.data();
  job.words = layer.weights.words;
  job.finishes = layer.finishes;
  job.arena = batch.arena;
  job.column_stride = rows.column_stride != 0 ? rows.column_stride : tiles.lanes;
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
      if (left == 1 && layer.skips_zeros) {
        CoverLoneRow(tiles, layer.weights, job, batch);
      } else {
        CoverBlock(tiles, tiles.by_precision[static_cast<int>(layer.weights.precision)],
                   layer.weights, job, filled, batch);
      }
      left -= filled;
      wanted = NextPiece(left, block_rows);
      filled = 0;
    }
  }
}

void RunStep(const ProductStep& step, const Batch& batch) {
  Batch tiled = batch;
  tiled.wide |= step.column_stride != 0;
  Multiply(Tiles(tiled.wide), step.layer,
           {static_cast<int>(step.starts.size()),
            step.starts.data(),
            {},
            step.out,
            step.other,
            step.column_stride},
           tiled);
}

void RunStep(const BlasStep& step, const Batch& batch) {
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    BlasMultiply(step.shape, step.a.In(arena), step.b.In(arena), arena + step.out);
  }
}

}  // namespace runnel
