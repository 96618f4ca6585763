#include "engine/kernels/transfer.h"

#include <algorithm>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/transfer.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

// Neither touches memory past `count` floats, which are at most a vector.
HWY_INLINE Vec ReadFirst(const float* from, int count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count == kLanes) return Read(from);
  float lanes[kLanes] = {};
  hn::SafeCopyN(count, Floats(), from, lanes);
  return Read(lanes);
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#endif
}

HWY_INLINE void WriteFirst(Vec value, float* to, int count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count == kLanes) return Write(value, to);
  float lanes[kLanes];
  Write(value, lanes);
  hn::SafeCopyN(count, Floats(), lanes, to);
#else
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

// Spare lanes repeat the last stream.
void Interleave(std::span<const float* const> streams, int64_t offset, int count, float* vectors) {
  const float* from[kLanes];
  for (size_t i = 0; i < kLanes; ++i) from[i] = streams[std::min(i, streams.size() - 1)] + offset;
  const int side = std::min(count, kLanes);
  for (int next = 0; next < count; next += kLanes) {
    // The last square overlaps the one before it.
    const int64_t at = std::min(next, count - side);
    Vec square[kLanes];
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = ReadFirst(from[i] + at, side);
    Transpose(square);
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i < side) Write(square[i], vectors + (at + i) * kLanes);
    }
  }
}

void Deinterleave(const float* vectors, int count, std::span<float* const> streams,
                  int64_t offset) {
  float* to[kLanes];
  for (size_t i = 0; i < kLanes; ++i)
    to[i] = i < streams.size() && streams[i] != nullptr ? streams[i] + offset : nullptr;
  const int side = std::min(count, kLanes);
  for (int next = 0; next < count; next += kLanes) {
    const int64_t at = std::min(next, count - side);
    Vec square[kLanes];
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      square[i] = i < side ? Read(vectors + (at + i) * kLanes) : Splat(0);
    }
    Transpose(square);
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (to[i] != nullptr) WriteFirst(square[i], to[i] + at, side);
    }
  }
}

// The floats before the last vector of a run, which is never empty.
int WholeVectors(int count) { return (count - 1) / kLanes * kLanes; }

void Load(std::span<const float* const> streams, Stretch stretch, const ArenaBatch& batch) {
  const auto [in_arena, count, rows, stream_step, arena_step] = stretch;
  if (batch.interleaved) {
    for (int64_t row = 0; row < rows; ++row) {
      Interleave(streams, row * stream_step, count, batch.arena + in_arena + row * arena_step);
    }
    return;
  }
  const int whole = WholeVectors(count);
  const int64_t stride = batch.stride;
  float* first = batch.arena + in_arena;
  for (const float* stream : streams) {
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = stream + row * stream_step;
      float* to = first + row * arena_step;
      for (int i = 0; i < whole; i += kLanes) Write(Read(from + i), to + i);
      Write(ReadFirst(from + whole, count - whole), to + whole);
    }
    first += stride;
  }
}

void Store(std::span<float* const> streams, Stretch stretch, const ArenaBatch& batch) {
  const auto [in_arena, count, rows, stream_step, arena_step] = stretch;
  if (batch.interleaved) {
    for (int64_t row = 0; row < rows; ++row) {
      Deinterleave(batch.arena + in_arena + row * arena_step, count, streams, row * stream_step);
    }
    return;
  }
  const int whole = WholeVectors(count);
  const int64_t stride = batch.stride;
  const float* first = batch.arena + in_arena;
  for (float* stream : streams) {
    for (int64_t row = 0; stream != nullptr && row < rows; ++row) {
      const float* from = first + row * arena_step;
      float* to = stream + row * stream_step;
      for (int i = 0; i < whole; i += kLanes) Write(Read(from + i), to + i);
      WriteFirst(Read(from + whole), to + whole, count - whole);
    }
    first += stride;
  }
}

uint64_t FindNonFinite(Stretch stretch, const ArenaBatch& batch) {
  const int count = batch.interleaved ? stretch.count * kLanes : stretch.count;
  const int whole = WholeVectors(count);
  const Mask in_last = hn::FirstN(Floats(), count - whole);
  uint64_t streams = 0;
  for (int arena = 0; arena < batch.arenas; ++arena) {
    // x - x has no bit set if x is finite, and is a NaN if not.
    Vec found = Splat(0);
    for (int64_t row = 0; row < stretch.rows; ++row) {
      const float* values = batch[arena] + stretch.in_arena + row * stretch.arena_step;
      Vec in_row = hn::IfThenElseZero(in_last, hn::Sub(Read(values + whole), Read(values + whole)));
      for (int i = 0; i < whole; i += kLanes) {
        in_row = hn::Or(in_row, hn::Sub(Read(values + i), Read(values + i)));
      }
      found = hn::Or(found, in_row);
    }
    uint8_t bits[8] = {};
    hn::StoreMaskBits(Floats(), hn::IsNaN(found), bits);
    const uint64_t lanes = bits[0] | bits[1] << 8;
    streams |= batch.interleaved ? lanes : std::min<uint64_t>(lanes, 1) << arena;
  }
  return streams;
}

int CountLanes() { return kLanes; }
const char* NameTarget() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(Load);
HWY_EXPORT(Store);
HWY_EXPORT(FindNonFinite);
HWY_EXPORT(CountLanes);
HWY_EXPORT(NameTarget);

void LoadStreams(std::span<const float* const> streams, Stretch stretch, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(Load)(streams, stretch, batch);
}

void StoreStreams(std::span<float* const> streams, Stretch stretch, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(Store)(streams, stretch, batch);
}

uint64_t NonFiniteStreams(Stretch stretch, const ArenaBatch& batch) {
  return HWY_DYNAMIC_DISPATCH(FindNonFinite)(stretch, batch);
}

int VectorLanes() { return HWY_DYNAMIC_DISPATCH(CountLanes)(); }

std::string_view TargetName() { return HWY_DYNAMIC_DISPATCH(NameTarget)(); }

}  // namespace runnel
#endif
