// Reductions, and sums of products with no shared weights: depthwise convolutions, small attention.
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

template <ReduceOp kOp, Factor kFactor = Factor::kNone, bool kSharesB = false>
void ReduceArena(const ReduceStep& step, float* arena) {
  constexpr int kGroup = kSharesB ? ReduceStep::kSharingGroup : ReduceStep::kGroup;
  const Feed& a = step.operands.front();
  const Feed& b = step.operands.back();
  const float* a_base = a.base.In(arena);
  const float* b_base = b.base.In(arena);
  const int32_t* a_terms = a.terms.data();
  const int32_t* b_terms = b.terms.data();
  const int32_t* outs = step.outs.data();
  const size_t terms = a.terms.size();
  const size_t vectors = a.starts.size();
  const Vec identity = Splat(Identity(kOp));
  for (size_t first = 0; first < vectors; first += kGroup) {
    const float* a_rows[kGroup];
    const float* b_rows[kGroup];
    Vec totals[kGroup];
    RUNNEL_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      a_rows[i] = a_base + a.starts[first + i];
      b_rows[i] = b_base + b.starts[kSharesB ? first / kGroup : first + i];
      totals[i] = identity;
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
    for (int i = 0; i < kGroup; ++i) Write(totals[i], arena + outs[first + i]);
  }
}

template <Factor kFactor>
auto DotKernel(bool shares_b) {
  return shares_b ? ReduceArena<ReduceOp::kSum, kFactor, true>
                  : ReduceArena<ReduceOp::kSum, kFactor>;
}

auto KernelFor(const ReduceStep& step) {
  if (step.operands.size() == 2) {
    return step.operands[1].kind == Feed::Kind::kSplats
               ? DotKernel<Factor::kSplats>(step.shares_b)
               : DotKernel<Factor::kVectors>(step.shares_b);
  }
  constexpr std::array kByOp = {ReduceArena<ReduceOp::kSum>, ReduceArena<ReduceOp::kProduct>,
                                ReduceArena<ReduceOp::kMax>, ReduceArena<ReduceOp::kMin>};
  return kByOp[static_cast<int>(step.op)];
}

void RunReduce(const ReduceStep& step, const Batch& batch) {
  const auto kernel = KernelFor(step);
  for (int stream = 0; stream < batch.arenas; ++stream) kernel(step, batch[stream]);
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunReduce);
void RunStep(const ReduceStep& step, const Batch& batch) {
  HWY_DYNAMIC_DISPATCH(RunReduce)(step, batch);
}

}  // namespace runnel
#endif
