// Reductions, and sums of products with no shared weights: depthwise convolutions, small attention.
#include <span>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/reduce.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

enum class Factor : uint8_t { kNone, kVectors, kSplats };

template <ReduceOp kOp>
HWY_INLINE Vec Combine(Vec total, Vec term) {
  if (kOp == ReduceOp::kSum) return total + term;
  if (kOp == ReduceOp::kProduct) return total * term;
  return kOp == ReduceOp::kMax ? Larger(total, term) : Smaller(total, term);
}

// A few vectors at a time, of one stream or of several, so that no sum waits for itself.
template <ReduceOp kOp, Factor kFactor = Factor::kNone>
void ReduceBatch(const ReduceStep& step, const ArenaBatch& batch) {
  constexpr int kGroup = 4;
  const Feed& a = step.operands.front();
  const Feed& b = step.operands.back();
  const int32_t* a_terms = a.terms.data();
  const int32_t* b_terms = b.terms.data();
  const size_t terms = a.terms.size();
  const size_t vectors = a.starts.size();
  const Vec identity = Splat(Identity(kOp));
  const int32_t* a_starts = a.starts.data();
  const int32_t* b_starts = b.starts.data();
  const int32_t* out_starts = step.outs.data();
  float* arena = batch.arena;
  const float* a_base = a.base.In(arena);
  const float* b_base = b.base.In(arena);
  size_t vector = 0;
  for (int left = batch.arenas; left > 0;) {
    const float* a_rows[kGroup];
    const float* b_rows[kGroup];
    float* outs[kGroup];
    Vec totals[kGroup];
    RUNNEL_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      a_rows[i] = a_base + a_starts[vector];
      b_rows[i] = b_base + b_starts[vector];
      outs[i] = arena + out_starts[vector];
      totals[i] = identity;
      if (HWY_LIKELY(++vector < vectors)) continue;
      vector = 0;
      // A short group is filled by starting the last stream again.
      if (--left <= 0) continue;
      arena += batch.stride;
      a_base = a.base.In(arena);
      b_base = b.base.In(arena);
    }
    for (size_t j = 0; j < terms; ++j) {
      RUNNEL_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        const Vec term = Read(a_rows[i] + a_terms[j]);
        if constexpr (kFactor == Factor::kNone) {
          totals[i] = Combine<kOp>(totals[i], term);
        } else {
          const Vec factor = ReadOrSplat<kFactor == Factor::kSplats>(b_rows[i] + b_terms[j]);
          totals[i] = hn::MulAdd(term, factor, totals[i]);
        }
      }
    }
    RUNNEL_UNROLL
    for (int i = 0; i < kGroup; ++i) Write(totals[i], outs[i]);
  }
}

// Sums of products, for groups of vectors that take the same factors. Loads bound the speed, so
// when a term is one position on from the last, all but one of its vectors come from registers.
template <bool kSplats>
void FilterArena(const ReduceStep& step, float* arena) {
  constexpr int kGroup = ReduceStep::kSharingGroup;
  constexpr bool kHasRoomToSlide = kRegisters > 2 * kGroup;
  const Feed& a = step.operands[0];
  const Feed& b = step.operands[1];
  const std::span<const int32_t> a_terms = a.terms;
  const int32_t* b_terms = b.terms.data();
  for (size_t group = 0; group < step.spacings.size(); ++group) {
    const int32_t* starts = &a.starts[group * kGroup];
    const float* values = a.base.In(arena);
    const float* factors = b.base.In(arena) + b.starts[group];
    const int32_t spacing = step.spacings[group];
    Vec totals[kGroup];
    RUNNEL_UNROLL
    for (Vec& total : totals) total = Splat(0);
    for (size_t j = 0; j < a_terms.size();) {
      Vec window[kGroup];
      RUNNEL_UNROLL
      for (int i = 0; i < kGroup; ++i) window[i] = Read(values + a_terms[j] + starts[i]);
      while (true) {
        const Vec factor = ReadOrSplat<kSplats>(factors + b_terms[j]);
        RUNNEL_UNROLL
        for (int i = 0; i < kGroup; ++i) totals[i] = hn::MulAdd(window[i], factor, totals[i]);
        ++j;
        if (!kHasRoomToSlide || j == a_terms.size() || a_terms[j] - a_terms[j - 1] != spacing) {
          break;
        }
        RUNNEL_UNROLL
        for (int i = 1; i < kGroup; ++i) window[i - 1] = window[i];
        window[kGroup - 1] = Read(values + a_terms[j] + starts[kGroup - 1]);
      }
    }
    const int32_t* outs = &step.outs[group * kGroup];
    RUNNEL_UNROLL
    for (int i = 0; i < kGroup; ++i) Write(totals[i], arena + outs[i]);
  }
}

template <ReduceOp kOp>
void FindExtreme(const ReduceStep& step, const ArenaBatch& batch) {
  constexpr int kGroup = 4;
  const Feed& a = step.operands[0];
  const int32_t* terms = a.terms.data();
  const int count = static_cast<int>(a.terms.size());
  for (int stream = 0; stream < batch.arenas; ++stream) {
    const float* values = batch[stream] + a.starts[0];
    Vec totals[kGroup];
    RUNNEL_UNROLL
    for (Vec& total : totals) total = Splat(Identity(kOp));
    int j = 0;
    for (; j + kGroup <= count; j += kGroup) {
      RUNNEL_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        totals[i] = Combine<kOp>(totals[i], Read(values + terms[j + i]));
      }
    }
    for (; j < count; ++j) totals[0] = Combine<kOp>(totals[0], Read(values + terms[j]));
    Vec total =
        Combine<kOp>(Combine<kOp>(totals[0], totals[1]), Combine<kOp>(totals[2], totals[3]));
    if (!batch.interleaved) {
      total =
          kOp == ReduceOp::kMax ? hn::MaxOfLanes(Floats(), total) : hn::MinOfLanes(Floats(), total);
    }
    Write(total, batch[stream] + step.outs[0]);
  }
}

void RunReduce(const ReduceStep& step, const ArenaBatch& batch) {
  const bool splats = step.operands.back().splats();
  if (step.in_any_order) {
    (step.op == ReduceOp::kMax ? FindExtreme<ReduceOp::kMax> : FindExtreme<ReduceOp::kMin>)(step,
                                                                                            batch);
  } else if (!step.spacings.empty()) {
    const auto filter = splats ? FilterArena<true> : FilterArena<false>;
    for (int stream = 0; stream < batch.arenas; ++stream) filter(step, batch[stream]);
  } else if (step.operands.size() == 2) {
    splats ? ReduceBatch<ReduceOp::kSum, Factor::kSplats>(step, batch)
           : ReduceBatch<ReduceOp::kSum, Factor::kVectors>(step, batch);
  } else {
    constexpr std::array kByOp = {ReduceBatch<ReduceOp::kSum>, ReduceBatch<ReduceOp::kProduct>,
                                  ReduceBatch<ReduceOp::kMax>, ReduceBatch<ReduceOp::kMin>};
    kByOp[static_cast<int>(step.op)](step, batch);
  }
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunReduce);
void RunStep(const ReduceStep& step, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(RunReduce)(step, batch);
}

}  // namespace runnel
#endif
