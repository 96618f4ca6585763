// The copies that the planner could not avoid.
#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/copy.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec Blend(const CopyStep::Blend& blend, const std::array<int32_t, kMaxLanes>* patterns,
                     const float* arena) {
  Vec result = Splat(0);
  RUNNEL_UNROLL
  for (int i = 0; i < CopyStep::Blend::kMaxPieces; ++i) {
    if (i == blend.count) break;
    const auto lanes = hn::LoadU(Ints(), patterns[blend.pieces[i].pattern].data());
    const Vec piece = Read(arena + blend.pieces[i].from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    result.raw = _mm512_mask_permutexvar_ps(
        result.raw, _mm512_cmpge_epi32_mask(lanes.raw, _mm512_setzero_si512()), lanes.raw,
        piece.raw);
#else
    const auto order = hn::IndicesFromVec(Floats(), hn::And(lanes, hn::Set(Ints(), kLanes - 1)));
    const Mask skipped = hn::RebindMask(Floats(), hn::Lt(lanes, hn::Zero(Ints())));
    result = hn::IfThenElse(skipped, result, hn::TableLookupLanes(piece, order));
#endif
  }
  return result;
}

HWY_INLINE void CopyTransposed(const CopyStep::Transpose& move, float* arena) {
  Vec square[kLanes];
  RUNNEL_UNROLL
  for (int i = 0; i < kLanes; ++i) square[i] = Read(arena + move.from[i]);
  Transpose(square);
  if (move.lanes < kLanes) {
    const Mask written = hn::FirstN(Floats(), move.lanes);
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (move.to[i] != 0) hn::BlendedStore(square[i], written, Floats(), arena + move.to[i]);
    }
    return;
  }
  RUNNEL_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (move.to[i] != 0) Write(square[i], arena + move.to[i]);
  }
}

void RunCopy(const CopyStep& step, const ArenaBatch& batch) {
  const auto* patterns = step.patterns.data();
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    RUNNEL_UNROLL
    for (const auto [from, to] : step.vectors) Write(Read(arena + from), arena + to);
    for (const CopyStep::Blend& blend : step.blends) {
      Write(Blend(blend, patterns, arena), arena + blend.to);
    }
    for (const CopyStep::Transpose& move : step.transposes) CopyTransposed(move, arena);
    RUNNEL_UNROLL
    for (const auto [from, to] : step.floats) arena[to] = arena[from];
    if (batch.interleaved) {
      for (const auto [value, to] : step.fills) Write(Splat(value), arena + to);
    } else {
      for (const auto [value, to] : step.fills) arena[to] = value;
    }
  }
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunCopy);
void RunStep(const CopyStep& step, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(RunCopy)(step, batch);
}

}  // namespace runnel
#endif
