#include "engine/kernels/polyphase.h"

#include "engine/kernels/denormals.h"
#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/polyphase.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

constexpr int kSharingOutputs = 8;

// Outputs that are `phases` apart have the same taps, and so share each load of them.
template <int kOutputs>
HWY_INLINE void FilterOnePhase(const Polyphase& filter, const float* taps, const float* in,
                               float* out) {
  Vec sums[kOutputs];
  RUNNEL_UNROLL
  for (Vec& sum : sums) sum = Splat(0);
  for (int64_t k = 0; k < filter.length; k += kLanes) {
    const Vec tap = Read(taps + k);
    RUNNEL_UNROLL
    for (int i = 0; i < kOutputs; ++i) {
      sums[i] = hn::MulAdd(tap, Read(in + i * filter.step + k), sums[i]);
    }
  }
  RUNNEL_UNROLL
  for (int i = 0; i < kOutputs; ++i) {
    out[i * filter.phases] = hn::GetLane(hn::SumOfLanes(Floats(), sums[i]));
  }
}

void Filter(const Polyphase& filter, const float* in, int64_t start, float* out, int64_t count) {
  const int64_t whole = filter.step / filter.phases;
  const int64_t part = filter.step % filter.phases;
  in += start / filter.phases;
  int64_t phase = start % filter.phases;
  const auto next = [&] {
    phase += part;
    const bool carries = phase >= filter.phases;
    in += whole + (carries ? 1 : 0);
    if (carries) phase -= filter.phases;
    ++out;
  };
  for (; count >= kSharingOutputs * filter.phases; count -= kSharingOutputs * filter.phases) {
    for (int64_t i = 0; i < filter.phases; ++i, next()) {
      FilterOnePhase<kSharingOutputs>(filter, filter.taps + phase * filter.length, in, out);
    }
    in += (kSharingOutputs - 1) * filter.step;
    out += (kSharingOutputs - 1) * filter.phases;
  }
  for (; count > 0; --count, next()) {
    FilterOnePhase<1>(filter, filter.taps + phase * filter.length, in, out);
  }
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(Filter);
void RunPolyphase(const Polyphase& filter, const float* in, int64_t start, std::span<float> out) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(Filter)(filter, in, start, out.data(), std::ssize(out));
}

}  // namespace runnel
#endif
