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

HWY_INLINE Vec Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec Read(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Write(Vec value, float* to) { hn::StoreU(value, Floats(), to); }

template <bool kSplat>
HWY_INLINE Vec ReadOrSplat(const float* from) {
  return kSplat ? Splat(*from) : Read(from);
}

// Unlike the instructions, these treat a NaN alike on every CPU: the first operand's comes through.
HWY_INLINE Vec Larger(Vec a, Vec b) { return hn::IfThenElse(hn::Gt(b, a), b, a); }
HWY_INLINE Vec Smaller(Vec a, Vec b) { return hn::IfThenElse(hn::Lt(b, a), b, a); }
HWY_INLINE Vec Leak(Vec a, Vec slope) { return hn::IfThenElse(hn::Lt(a, Splat(0)), a * slope, a); }

// Limits to [-bound, bound], and keeps a NaN.
HWY_INLINE Vec Limit(Vec x, float bound) {
  // On x86 the second operand wins where either is a NaN.
  if (HWY_ARCH_X86 && kLanes > 1) return hn::Min(Splat(bound), hn::Max(Splat(-bound), x));
  return Smaller(Larger(x, Splat(-bound)), Splat(bound));
}

}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
