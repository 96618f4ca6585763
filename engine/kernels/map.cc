// Element-wise programs, interpreted one instruction at a time over a block that stays in L1.
#include <algorithm>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/map.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

constexpr int kBlockVectors = 16;
constexpr int kBlockFloats = kBlockVectors * kLanes;

struct Arguments {
  const float* a;
  const float* b;
  const float* c;
};

// For functions too rare to earn a vector form.
HWY_NOINLINE void EvaluateEach(MapOp op, const float* a, const float* b, float* out, int count) {
  for (int i = 0; i < count; ++i) out[i] = Evaluate(op, a[i], b[i]);
}

template <MapOp kOp>
HWY_INLINE Vec SinOrCos(Vec x) {
  const Mask near = hn::Le(hn::Abs(x), Splat(kLargestAngle));
  const Vec result = ShiftedSin(hn::IfThenElseZero(near, x), kOp == MapOp::kSin ? 0 : 0.5F);
  if (HWY_LIKELY(hn::AllTrue(Floats(), near))) return result;
  float lanes[kLanes];
  Write(x, lanes);
  EvaluateEach(kOp, lanes, lanes, lanes, kLanes);
  return hn::IfThenElse(near, result, Read(lanes));
}

HWY_INLINE Vec Truth(Mask mask) { return hn::IfThenElseZero(mask, Splat(1)); }

HWY_INLINE void Compute(MapOp op, Arguments in, float* out, int count) {
// A lambda would not inherit the target's instruction set on every compiler.
#define RUNNEL_CASE(name, expression)                \
  case MapOp::name:                                  \
    for (int i = 0; i < count; i += kLanes) {        \
      const Vec a = Read(in.a + i);                  \
      [[maybe_unused]] const Vec b = Read(in.b + i); \
      [[maybe_unused]] const Vec c = Read(in.c + i); \
      Write(expression, out + i);                    \
    }                                                \
    return
  switch (op) {
    RUNNEL_CASE(kNeg, hn::Neg(a));
    RUNNEL_CASE(kAbs, hn::Abs(a));
    RUNNEL_CASE(kSqrt, hn::Sqrt(a));
    RUNNEL_CASE(kFloor, hn::Floor(a));
    RUNNEL_CASE(kCeil, hn::Ceil(a));
    RUNNEL_CASE(kRound, hn::Round(a));
    RUNNEL_CASE(kTrunc, hn::Trunc(a));
    RUNNEL_CASE(kExp, Exp(a));
    RUNNEL_CASE(kExpm1, Expm1(a));
    RUNNEL_CASE(kLog, Log(a));
    RUNNEL_CASE(kLog1p, Log1p(a));
    RUNNEL_CASE(kSigmoid, Sigmoid(a));
    RUNNEL_CASE(kTanh, Tanh(a));
    RUNNEL_CASE(kErf, Erf(a));
    RUNNEL_CASE(kSin, SinOrCos<MapOp::kSin>(a));
    RUNNEL_CASE(kCos, SinOrCos<MapOp::kCos>(a));
    RUNNEL_CASE(kAtan, Atan(a));
    RUNNEL_CASE(kAdd, a + b);
    RUNNEL_CASE(kSub, a - b);
    RUNNEL_CASE(kMul, a * b);
    RUNNEL_CASE(kDiv, a / b);
    RUNNEL_CASE(kMin, Smaller(a, b));
    RUNNEL_CASE(kMax, Larger(a, b));
    RUNNEL_CASE(kLeak, Leak(a, b));
    RUNNEL_CASE(kEqual, Truth(hn::Eq(a, b)));
    RUNNEL_CASE(kLess, Truth(hn::Lt(a, b)));
    RUNNEL_CASE(kLessOrEqual, Truth(hn::Le(a, b)));
    RUNNEL_CASE(kWhere, hn::IfThenElse(hn::Eq(a, Splat(0)), c, b));
    default:
      EvaluateEach(op, in.a, in.b, out, count);
  }
#undef RUNNEL_CASE
}

// Returns `count` contiguous vectors of `feed` from vector `first`, gathered into `room` if need
// be. A uniform feed stays in `room` from the first block on.
HWY_INLINE const float* Gather(const Feed& feed, const float* arena, int first, int count,
                               float* room) {
  const float* base = feed.base.In(arena);
  const int32_t* starts = feed.starts.data();
  switch (feed.kind) {
    case Feed::Kind::kDense:
      return base + first * kLanes;
    case Feed::Kind::kVectors:
      for (int i = 0; i < count; ++i) Write(Read(base + starts[first + i]), room + i * kLanes);
      break;
    case Feed::Kind::kSplats:
      for (int i = 0; i < count; ++i) Write(Splat(base[starts[first + i]]), room + i * kLanes);
      break;
    case Feed::Kind::kUniform:
      for (int i = 0; i < count && first == 0; ++i) Write(Splat(*base), room + i * kLanes);
      break;
  }
  return room;
}

void RunMap(const MapStep& step, const Batch& batch) {
  HWY_ALIGN float rooms[kMaxMapRegisters][kBlockFloats];
  const float* registers[kMaxMapRegisters];
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    for (int first = 0; first < step.vectors; first += kBlockVectors) {
      const int count = std::min(step.vectors - first, kBlockVectors);
      int next = 0;
      for (const Feed& feed : step.operands) {
        registers[next] = Gather(feed, arena, first, count, rooms[next]);
        ++next;
      }
      for (const auto& [op, arguments, offset] : step.code) {
        float* out = offset < 0 ? rooms[next] : arena + offset + first * kLanes;
        Compute(op, {registers[arguments[0]], registers[arguments[1]], registers[arguments[2]]},
                out, count * kLanes);
        registers[next++] = out;
      }
    }
  }
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunMap);
void RunStep(const MapStep& step, const Batch& batch) { HWY_DYNAMIC_DISPATCH(RunMap)(step, batch); }

}  // namespace runnel
#endif
