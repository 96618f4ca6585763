// The transforms around the products of a WinogradStep. See engine/structure/winograd.h.
#include <algorithm>
#include <span>

#include "engine/kernels/cover.h"
#include "engine/kernels/product.h"
#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

HWY_INLINE void Spread(Vec& d0, Vec& d1, Vec& d2, Vec& d3) {
  const Vec sum = d1 + d2;
  d0 = d0 - d2;
  d3 = d1 - d3;
  d2 = d2 - d1;
  d1 = sum;
}

// Leaves the two outputs in the first two.
HWY_INLINE void Gather(Vec& m0, Vec& m1, Vec m2, Vec m3) {
  m0 = m0 + m1 + m2;
  m1 = m1 - m2 - m3;
}

// One vector of channels. A tile has 4 rows of `kColumns` points, which go `next` apart.
template <int kColumns>
HWY_INLINE void ToPoints(const float* pixels, WinogradStep::Pitch pitch, float* points,
                         int64_t next) {
  Vec d[4][kColumns];
  RUNNEL_UNROLL
  for (int x = 0; x < kColumns; ++x) {
    RUNNEL_UNROLL
    for (int y = 0; y < 4; ++y) d[y][x] = Read(pixels + y * pitch.down + x * pitch.across);
    Spread(d[0][x], d[1][x], d[2][x], d[3][x]);
  }
  RUNNEL_UNROLL
  for (auto& row : d) {
    if constexpr (kColumns == 4) Spread(row[0], row[1], row[2], row[3]);
    RUNNEL_UNROLL
    for (int x = 0; x < kColumns; ++x, points += next) Write(row[x], points);
  }
}

template <int kColumns>
HWY_INLINE void ToPixels(const float* sums, int64_t next, float* pixels,
                         WinogradStep::Pitch pitch) {
  Vec m[4][kColumns];
  RUNNEL_UNROLL
  for (auto& row : m) {
    RUNNEL_UNROLL
    for (int x = 0; x < kColumns; ++x, sums += next) row[x] = Read(sums);
    if constexpr (kColumns == 4) Gather(row[0], row[1], row[2], row[3]);
  }
  RUNNEL_UNROLL
  for (int x = 0; x < (kColumns == 4 ? 2 : 1); ++x) {
    Gather(m[0][x], m[1][x], m[2][x], m[3][x]);
    Write(m[0][x], pixels + x * pitch.across);
    Write(m[1][x], pixels + x * pitch.across + pitch.down);
  }
}

template <int kColumns>
void RunBlock(const WinogradStep& step, std::span<const WinogradStep::Tile> tiles, float* arena) {
  const int64_t rows = step.block + 1;
  const int count = static_cast<int>(tiles.size());
  const WinogradStep::Pitch in = step.in, out = step.out;
  const Rows points = step.points, sums = step.sums;
  const int channels = step.channels;
  for (int tile = 0; tile < count; ++tile) {
    float* to = arena + points[tile];
    for (int tap = 0; tap < step.taps; ++tap, to += channels) {
      const float* from = arena + tiles[tile].in + tap * in.across;
      for (int i = 0; i < channels; i += kLanes) {
        ToPoints<kColumns>(from + i, in, to + i, rows * points.stride);
      }
    }
  }
  for (int point = 0; point < 4 * kColumns; ++point) {
    Multiply(Tiles(false), step.layers[point],
             {.count = count,
              .in = {points[point * rows], points.stride},
              .out = {sums[point * rows], sums.stride}},
             {.arena = arena, .arenas = 1});
  }
  for (int tile = 0; tile < count; ++tile) {
    float* to = arena + tiles[tile].out;
    for (int i = 0; i < sums.stride; i += kLanes) {
      ToPixels<kColumns>(arena + sums[tile] + i, rows * sums.stride, to + i, out);
    }
  }
}

void RunWinograd(const WinogradStep& step, const ArenaBatch& batch) {
  const auto run = step.has_square_tiles() ? RunBlock<4> : RunBlock<1>;
  for (int stream = 0; stream < batch.arenas; ++stream) {
    for (std::span left(step.tiles); !left.empty();) {
      const int count = NextPiece(static_cast<int>(left.size()), step.block);
      run(step, left.first(count), batch[stream]);
      left = left.subspan(count);
    }
  }
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunWinograd);
void RunStep(const WinogradStep& step, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(RunWinograd)(step, batch);
}

}  // namespace runnel
#endif
