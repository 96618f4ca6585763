#include "engine/kernels/transfer.h"

#include <algorithm>

#include "engine/kernels/targets.h"
#include "engine/model.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/transfer.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

void InterleaveLanes(const float* const* streams, int64_t count, float* vectors) {
  if (count < kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int64_t i = 0; i < count; ++i) vectors[i * kLanes + lane] = streams[lane][i];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kLanes) {
    // The last square overlaps the one before it.
    const int64_t at = std::min(next, count - kLanes);
    Vec square[kLanes];
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = Read(streams[i] + at);
    Transpose(square);
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) Write(square[i], vectors + (at + i) * kLanes);
  }
}

void DeinterleaveLanes(const float* vectors, int64_t count, float* const* streams) {
  if (count < kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (streams[lane] == nullptr) continue;
      for (int64_t i = 0; i < count; ++i) streams[lane][i] = vectors[i * kLanes + lane];
    }
    return;
  }
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t at = std::min(next, count - kLanes);
    Vec square[kLanes];
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = Read(vectors + (at + i) * kLanes);
    Transpose(square);
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (streams[i] != nullptr) Write(square[i], streams[i] + at);
    }
  }
}

uint32_t FindNonFinite(const float* values, int64_t count) {
  // x - x has no bit set if x is finite, and is a NaN if not.
  Vec found = Splat(0);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    found = hn::Or(found, hn::Sub(Read(values + i), Read(values + i)));
  if (i < count) {
    const Vec last = hn::IfThenElseZero(hn::FirstN(Floats(), count - i), Read(values + i));
    found = hn::Or(found, hn::Sub(last, last));
  }
  uint8_t bits[8] = {};
  hn::StoreMaskBits(Floats(), hn::IsNaN(found), bits);
  return bits[0] | bits[1] << 8;
}

int CountLanes() { return kLanes; }
const char* NameTarget() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(InterleaveLanes);
HWY_EXPORT(DeinterleaveLanes);
HWY_EXPORT(FindNonFinite);
HWY_EXPORT(CountLanes);
HWY_EXPORT(NameTarget);

void Interleave(const float* const* streams, int64_t count, float* vectors) {
  HWY_DYNAMIC_DISPATCH(InterleaveLanes)(streams, count, vectors);
}

void Deinterleave(const float* vectors, int64_t count, float* const* streams) {
  HWY_DYNAMIC_DISPATCH(DeinterleaveLanes)(vectors, count, streams);
}

uint32_t NonFiniteLanes(const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(FindNonFinite)(values, count);
}

int VectorLanes() { return HWY_DYNAMIC_DISPATCH(CountLanes)(); }

std::string_view InstructionSet() { return HWY_DYNAMIC_DISPATCH(NameTarget)(); }

}  // namespace runnel
#endif
