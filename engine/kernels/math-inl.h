// Vector forms of the transcendental functions. The coefficients are minimax fits. The errors
// stated are bounds on the difference from the exact value, which tests hold on every target.

// Highway includes this once for each target.
#if defined(RUNNEL_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUNNEL_KERNELS_MATH_INL_H
#undef RUNNEL_KERNELS_MATH_INL_H
#else
#define RUNNEL_KERNELS_MATH_INL_H
#endif

#include <cmath>
#include <numbers>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {

// c0 + c1*x + c2*x^2 + ...
template <class... Rest>
HWY_INLINE Vec Polynomial(Vec x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

// tanh(x * kIn) * kOut, for powers of two. Relative error 5e-7; saturates at 1.
template <int kInShift = 0, int kOutShift = 0>
HWY_INLINE Vec ScaledTanh(Vec x) {
  constexpr float kIn = 1.0F / (1 << kInShift);
  constexpr float kP = kIn / (1 << kOutShift);
  constexpr float kU = kIn * kIn;
  x = Limit(x, 8.0508852F / kIn);
  const Vec u = x * x;
  const Vec p =
      Polynomial(u, kP, 0.134095535F * kP * kU, 0.00352952187F * kP * kU * kU,
                 2.11714705e-05F * kP * kU * kU * kU, 1.41465311e-08F * kP * kU * kU * kU * kU);
  const Vec q = Polynomial(u, 1.0F, 0.467428774F * kU, 0.0260059237F * kU * kU,
                           0.000334127399F * kU * kU * kU, 8.09767755e-07F * kU * kU * kU * kU);
  return x * p / q;
}

HWY_INLINE Vec Tanh(Vec x) { return ScaledTanh<>(x); }

// The sigmoid, with an absolute error of 3e-7: all that a gate needs.
HWY_INLINE Vec Gate(Vec x) { return ScaledTanh<1, 1>(x) + Splat(0.5F); }

// exp(x) = 2 * half_scale * (1 + rest). Halving keeps the scale finite up to the largest float; in
// return, results under 2^-125 are zero.
struct ExpParts {
  Vec rest;
  Vec half_scale;
};

HWY_INLINE ExpParts SplitExp(Vec x) {
  x = Clamp(x, -87.4F, 89);
  // Adding this rounds to a whole number, and leaves half_scale's exponent in the low bits.
  const Vec rounder = Splat(0x1.8p23F + 126);
  const Vec rounded = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), rounder);
  const Vec power = rounded - rounder;
  const Vec r =
      hn::NegMulAdd(power, Splat(1.42860677e-06F), hn::NegMulAdd(power, Splat(0x1.62e4p-1F), x));
  const Vec tail =
      Polynomial(r, 0.49999997F, 0.16666539F, 0.0416672193F, 0.00836717617F, 0.00138824049F);
  return {hn::MulAdd(tail, r * r, r),
          hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Ints(), rounded)))};
}

// Relative error 5e-7, as for the rest of this file.
HWY_INLINE Vec Exp(Vec x) {
  const auto [rest, half_scale] = SplitExp(x);
  return hn::MulAdd(rest, Splat(2), Splat(2)) * half_scale;
}

HWY_INLINE Vec Expm1(Vec x) {
  const auto [rest, half_scale] = SplitExp(x);
  const Vec half = hn::MulAdd(rest, half_scale, half_scale - Splat(0.5F));
  return half + half;
}

HWY_INLINE Vec Sigmoid(Vec x) {
  const auto [rest, half_scale] = SplitExp(hn::Neg(x));
  return Splat(0.5F) / hn::MulAdd(rest, half_scale, half_scale + Splat(0.5F));
}

// For m near 1.
HWY_INLINE Vec LogOfParts(Vec m, Vec power_of_two) {
  const Vec s = (m - Splat(1)) / (m + Splat(1));
  const Vec log_m = s * Polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  return hn::MulAdd(power_of_two, Splat(std::numbers::ln2_v<float>), log_m);
}

HWY_INLINE Vec Log(Vec x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // These two also carry zero, infinity and negative numbers through to the right result. Their
  // masked forms spare GCC 12 a false warning.
  constexpr __mmask16 kAll = 0xffff;
  // Adding zero takes the sign from a zero.
  const Vec m{
      _mm512_maskz_getmant_ps(kAll, (x + Splat(0)).raw, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan)};
  return LogOfParts(
      m, Vec{_mm512_maskz_getexp_ps(kAll, x.raw)} - Vec{_mm512_maskz_getexp_ps(kAll, m.raw)});
#else
  // x = m * 2^e, with m between the square roots of 1/2 and 2.
  const auto bits = hn::BitCast(Ints(), hn::Abs(x));
  const auto e = hn::ShiftRight<23>(bits - hn::Set(Ints(), 0x3f3504f3));
  const Vec m = hn::BitCast(Floats(), bits - hn::ShiftLeft<23>(e));
  const Vec log = LogOfParts(m, hn::ConvertTo(Floats(), e));
  const Vec not_positive = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-INFINITY), Splat(NAN));
  return hn::IfThenElse(hn::Gt(x, Splat(0)), hn::IfThenElse(hn::IsInf(x), x, log), not_positive);
#endif
}

HWY_INLINE Vec Log1p(Vec x) {
  // The quotient undoes the rounding of 1 + x.
  const Vec u = Splat(1) + x;
  const Mask unchanged = hn::Or(hn::Eq(u, Splat(1)), hn::Eq(u, Splat(INFINITY)));
  return hn::IfThenElse(unchanged, x, Log(u) * (x / (u - Splat(1))));
}

HWY_INLINE Vec Erf(Vec x) {
  x = Limit(x, 4);
  return Tanh(x * Polynomial(x * x, 1.12837923F, 0.102769054F, -0.000191830637F, -0.000619784812F,
                             8.76373888e-05F, -5.66848666e-06F, 1.41852937e-07F));
}

HWY_INLINE Vec Atan(Vec x) {
  const Mask large = hn::Gt(hn::Abs(x), Splat(1));
  const Vec t = hn::IfThenElse(large, Splat(1) / hn::Abs(x), hn::Abs(x));
  const Vec angle =
      t * Polynomial(t * t, 1.0F, -0.333331525F, 0.199937731F, -0.142110527F, 0.106659926F,
                     -0.0755218491F, 0.0432114825F, -0.0163676739F, 0.00292062364F);
  const Vec quarter_turn = Splat(std::numbers::pi_v<float> / 2);
  return hn::CopySignToAbs(hn::IfThenElse(large, quarter_turn - angle, angle), x);
}

// The largest angle that ShiftedSin reduces accurately.
inline constexpr float kLargestAngle = 8192;

// sin(x + half_turns * pi), for `half_turns` of 0 or 1/2. Its error is absolute.
HWY_INLINE Vec ShiftedSin(Vec x, float half_turns) {
  const Vec whole =
      hn::Round(hn::MulAdd(x, Splat(std::numbers::inv_pi_v<float>), Splat(half_turns)));
  const Vec turns = whole - Splat(half_turns);
  // Pi in pieces short enough that each product is exact.
  for (const float piece : {0x1.92p+1F, 0x1.fb4p-11F, 0x1.444p-23F, 5.12656584e-12F}) {
    x = hn::NegMulAdd(turns, Splat(piece), x);
  }
  const Vec sine =
      x * Polynomial(x * x, 1.0F, -0.166666597F, 0.0083330553F, -0.000198087801F, 2.60386673e-06F);
  const Vec half = whole * Splat(0.5F);
  return hn::IfThenElse(hn::Eq(hn::Floor(half), half), sine, hn::Neg(sine));
}

}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
