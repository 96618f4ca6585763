#include "engine/kernels/product.h"

#include <algorithm>

#include "engine/kernels/cover.h"
#include "engine/kernels/pack_row.h"

namespace runnel {
namespace {

// Each element of an interleaved row is a cache line, so fewer rows stay in L1 across the columns.
constexpr int kInterleavedBlockRows = 24;

// Goes through the rows of one stream after another.
class RowCursor {
 public:
  RowCursor(const Layer& layer, const LayerRows& rows, const ArenaBatch& batch)
      : layer_(layer),
        rows_(rows),
        arena_(batch.arena),
        stride_(batch.stride),
        interleaved_(batch.interleaved) {}

  // Points `job` at the next `count` rows.
  void Fill(TileJob& job, int count) {
    for (int filled = 0; filled < count;) {
      const int run = std::min(count - filled, rows_.count - row_);
      if (rows_.starts != nullptr) {
        for (int i = 0; i < run; ++i) job.in[filled + i] = arena_ + rows_.starts[row_ + i];
      } else {
        Point(&job.in[filled], rows_.in, run);
      }
      Point(&job.out[filled], rows_.out, run);
      if (rows_.other.first != 0) Point(&job.other[filled], rows_.other, run);
      if (rows_.scale != 0) std::fill_n(&job.scale[filled], run, arena_ + rows_.scale);
      if (layer_.packed_rows.first != 0) {
        const Rows packed = {layer_.packed_rows[row_], layer_.packed_rows.stride};
        PackRows(layer_, interleaved_, arena_, {&job.in[filled], static_cast<size_t>(run)}, packed);
      }
      filled += run;
      row_ += run;
      if (row_ == rows_.count) {
        row_ = 0;
        arena_ += stride_;
      }
    }
  }

 private:
  template <class Pointer>
  void Point(Pointer* pointers, Rows rows, int count) const {
    float* row = arena_ + rows[row_];
    for (int i = 0; i < count; ++i, row += rows.stride) pointers[i] = row;
  }

  const Layer& layer_;
  const LayerRows& rows_;
  float* arena_;
  int64_t stride_;
  bool interleaved_;
  int row_ = 0;
};

}  // namespace

void Multiply(const TileSet& tiles, const Layer& layer, const LayerRows& rows,
              const ArenaBatch& batch) {
  const int block_rows = batch.interleaved ? kInterleavedBlockRows : TileJob::kMaxRows;
  TileJob job;
  job.terms = layer.terms.data();
  job.words = layer.weights.words;
  job.has_offsets = layer.weights.has_offsets;
  job.finishes = layer.finishes;
  job.arena = batch.arena;
  job.column_stride = rows.column_stride != 0 ? rows.column_stride : tiles.lanes;
  const int total = rows.count * batch.arenas;
  RowCursor cursor(layer, rows, batch);
  for (int left = total; left > 0;) {
    const int count = NextPiece(left, block_rows);
    cursor.Fill(job, count);
    if (total == 1 && layer.skips_zeros) {
      CoverRowSkippingZeros(tiles, layer.weights, job, batch);
    } else {
      CoverRows(tiles, layer.weights, job, count, batch);
    }
    left -= count;
  }
}

void RunStep(const ProductStep& step, const ArenaBatch& batch) {
  const bool interleaved = batch.interleaved || step.column_stride != 0;
  const LayerRows rows = {.count = static_cast<int>(step.starts.size()),
                          .starts = step.starts.data(),
                          .out = step.out,
                          .other = step.other,
                          .column_stride = step.column_stride,
                          .scale = step.scale};
  const int together = step.layer.weights.is_packed() ? batch.arenas : 1;
  for (int stream = 0; stream < batch.arenas; stream += together) {
    Multiply(Tiles(interleaved), step.layer, rows,
             {.arena = batch[stream],
              .stride = batch.stride,
              .arenas = together,
              .interleaved = interleaved,
              .backwards = batch.backwards,
              .weights_are_far = batch.weights_are_far});
  }
}

}  // namespace runnel
