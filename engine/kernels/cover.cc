#include "engine/kernels/cover.h"

#include <algorithm>
#include <bit>

namespace runnel {
namespace {

constexpr int kPairWidth = 2 * Panels::kLargePitch;

// With two rows and 400 columns in panels of 64, it takes three pairs and then the last 16 columns:
//
//   [ 0..127 ][ 128..255 ][ 256..383 ][ 384..399 ]
//
// A batch that runs backwards takes the same pieces from the right.
class Cover {
 public:
  Cover(const TileSet& tiles, const TileSet::Kernels& kernels, const Panels& panels, TileJob& job,
        int rows, const ArenaBatch& batch)
      : tiles_(tiles),
        shapes_(tiles.by_precision[static_cast<int>(panels.precision)]),
        kernels_(kernels),
        panels_(panels),
        job_(job),
        rows_(rows),
        batch_(batch),
        weights_(panels.data.In(batch.arena)),
        // An interleaved vector is one column.
        column_bits_(batch.interleaved ? 0 : std::countr_zero<unsigned>(tiles.lanes)) {}

  // With `streams`, a panel that one tile covers is fetched ahead of its use.
  void Run(bool streams) {
    const int paired = !streams && PairsUp() ? panels_.padded_width / kPairWidth * kPairWidth : 0;
    if (batch_.backwards) CoverPanelsFrom(paired, streams);
    CoverPairsUpTo(paired);
    if (!batch_.backwards) CoverPanelsFrom(paired, streams);
  }

 private:
  int VectorsIn(int columns) const { return columns >> column_bits_; }
  int ColumnsIn(int vectors) const { return vectors << column_bits_; }
  const float* PanelAt(int column) const { return weights_ + int64_t{column} * panels_.rows; }

  // A row or two is bound by reading the weights, and does best with two thin panels at once.
  bool PairsUp() const {
    return !batch_.interleaved && rows_ <= 2 && panels_.last_panel > 0 &&
           panels_.panel_width == Panels::kLargePitch &&
           ColumnsIn(shapes_.most_vectors[rows_]) == kPairWidth;
  }

  void CoverPairsUpTo(int end) {
    job_.pitch = Panels::kLargePitch;
    job_.upper_half = int64_t{Panels::kLargePitch} * panels_.rows;
    for (int passed = 0; passed < end; passed += kPairWidth) {
      const int column = batch_.backwards ? end - kPairWidth - passed : passed;
      kernels_[rows_][VectorsIn(kPairWidth)](job_, PanelAt(column), 0, VectorsIn(column));
    }
  }

  void CoverPanelsFrom(int first, bool streams) {
    const int start = batch_.backwards ? panels_.last_panel : first;
    const int end = batch_.backwards ? first : panels_.last_panel;
    const int step = batch_.backwards ? -panels_.panel_width : panels_.panel_width;
    job_.upper_half = Panels::kLargePitch;
    for (int column = start; column >= first && column <= panels_.last_panel; column += step) {
      const int next = column == end ? column : column + step;
      job_.pitch = panels_.PitchAt(column);
      job_.ahead = PanelAt(next);
      if (const TileKernel whole =
              streams ? tiles_.streaming[rows_][VectorsIn(job_.pitch)] : nullptr) {
        whole(job_, PanelAt(column), 0, VectorsIn(column));
      } else {
        CoverPanel(column, PanelAt(next + panels_.WidthAt(next)));
      }
    }
  }

  // A few rows share one tile, which reads each weight once. Many take the tile with the fewest
  // loads for each multiply-add.
  int MostVectorsInTile() const {
    const bool are_few = rows_ <= TileSet::kMaxRows && shapes_.most_vectors[rows_] > 2;
    return shapes_.most_vectors[are_few ? rows_ : shapes_.most_rows[std::min(4, tiles_.lanes)]];
  }

  // In strips of a few vectors. Meanwhile the next panel, up to `next_end`, is on its way to L2.
  void CoverPanel(int column, const float* next_end) {
    const int most = MostVectorsInTile();
    const int vectors = batch_.interleaved ? std::min(job_.pitch, panels_.width - column)
                                           : VectorsIn(panels_.WidthAt(column));
    const int64_t fetched_by_tile = int64_t{job_.words} * kMaxLanes;
    for (int done = 0, width = 0; done < vectors; done += width) {
      width = batch_.interleaved
                  ? static_cast<int>(std::bit_floor<unsigned>(std::min(vectors - done, most)))
                  : NextPiece(vectors - done, most);
      const float* strip = PanelAt(column) + ColumnsIn(done);
      for (int row = 0, height = 0; row < rows_; row += height) {
        height = NextPiece(rows_ - row, shapes_.most_rows[width]);
        kernels_[height][width](job_, strip, row, VectorsIn(column) + done);
        if (job_.ahead + fetched_by_tile < next_end) job_.ahead += fetched_by_tile;
      }
    }
  }

  const TileSet& tiles_;
  const TileSet::Shapes& shapes_;
  const TileSet::Kernels& kernels_;
  const Panels& panels_;
  TileJob& job_;
  const int rows_;
  const ArenaBatch& batch_;
  const float* const weights_;
  const int column_bits_;
};

}  // namespace

void CoverRows(const TileSet& tiles, const Panels& panels, TileJob& job, int rows,
               const ArenaBatch& batch) {
  const TileSet::Kernels& kernels = tiles.by_precision[static_cast<int>(panels.precision)].kernels;
  // A small product would take longer to cover than to compute.
  if (!batch.interleaved && rows <= TileSet::kMaxRows && panels.last_panel == 0 &&
      !panels.IsLarge()) {
    const int vectors = panels.padded_width >> std::countr_zero<unsigned>(tiles.lanes);
    if (const TileKernel whole = vectors <= kMaxLanes ? kernels[rows][vectors] : nullptr) {
      job.pitch = panels.PitchAt(0);
      job.upper_half = Panels::kLargePitch;
      job.ahead = panels.data.In(batch.arena);
      return whole(job, job.ahead, 0, 0);
    }
  }
  // With a row or two, fetching ahead only pays for weights that are not in L2.
  const bool streams = !batch.interleaved && rows <= TileSet::kMaxRows &&
                       (rows > 2 || batch.weights_are_far) && panels.is_packed() &&
                       panels.IsLarge() && panels.precision == Precision::kFloat32;
  Cover(tiles, kernels, panels, job, rows, batch).Run(streams);
}

void CoverRowSkippingZeros(const TileSet& tiles, const Panels& panels, TileJob& job,
                           const ArenaBatch& batch) {
  std::array<int32_t, Layer::kDeepestToSkip + kMaxLanes> terms;
  const int count = tiles.list_terms(job.in[0], panels.depth, terms.data());
  if (count == panels.depth) return CoverRows(tiles, panels, job, 1, batch);
  // A tile takes at least one term.
  if (count == 0) terms[0] = 0;
  job.terms = terms.data();
  job.words = std::max(count, 1);
  Cover(tiles, tiles.skipping, panels, job, 1, batch).Run(/*streams=*/false);
  job.terms = nullptr;
}

}  // namespace runnel
