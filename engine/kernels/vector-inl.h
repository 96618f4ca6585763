// The one vector type that the kernels use.

// Highway includes this once for each target.
#if defined(RUNNEL_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUNNEL_KERNELS_VECTOR_INL_H
#undef RUNNEL_KERNELS_VECTOR_INL_H
#else
#define RUNNEL_KERNELS_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include "engine/kernels/steps.h"

#define RUNNEL_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kMaxLanes>;
using Ints = hn::RebindToSigned<Floats>;
using Vec = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;

inline constexpr int kLanes = hn::MaxLanes(Floats());
inline constexpr int kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;

// x86 CPUs with vectors this short are rare, and get few shapes of each kernel to save build time.
inline constexpr bool kFewShapes = HWY_ARCH_X86 && kLanes < 8;

// AVX2 multiplies bytes in pairs, whose sum saturates unless both sides are signed.
inline constexpr bool kSignedRows = HWY_TARGET == HWY_AVX2;

HWY_INLINE Vec Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec Read(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Write(Vec value, float* to) { hn::StoreU(value, Floats(), to); }

template <bool kSplat>
HWY_INLINE Vec ReadOrSplat(const float* from) {
  return kSplat ? Splat(*from) : Read(from);
}

// A NaN in the first operand comes through, on every CPU. x86 does that by itself, for the second.
inline constexpr bool kSecondOperandWins = HWY_ARCH_X86 && kLanes > 1 && HWY_TARGET != HWY_EMU128;
HWY_INLINE Vec Larger(Vec a, Vec b) {
  return kSecondOperandWins ? hn::Max(b, a) : hn::IfThenElse(hn::Gt(b, a), b, a);
}
HWY_INLINE Vec Smaller(Vec a, Vec b) {
  return kSecondOperandWins ? hn::Min(b, a) : hn::IfThenElse(hn::Lt(b, a), b, a);
}
HWY_INLINE Vec Clamp(Vec x, float low, float high) {
  return Smaller(Larger(x, Splat(low)), Splat(high));
}
HWY_INLINE Vec Limit(Vec x, float bound) { return Clamp(x, -bound, bound); }
HWY_INLINE Vec Leak(Vec a, Vec slope) { return hn::IfThenElse(hn::Lt(a, Splat(0)), a * slope, a); }

// Each round splits even lanes from odd; log2(lanes) rounds transpose.
HWY_INLINE void Transpose([[maybe_unused]] Vec (&rows)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  RUNNEL_UNROLL
  for (int round = 1; round < kLanes; round *= 2) {
    Vec split[kLanes];
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      split[i] = hn::ConcatEven(Floats(), rows[2 * i + 1], rows[2 * i]);
      split[i + kLanes / 2] = hn::ConcatOdd(Floats(), rows[2 * i + 1], rows[2 * i]);
    }
    RUNNEL_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = split[i];
  }
#endif
}

}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
