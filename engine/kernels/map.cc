// Element-wise programs, interpreted over a few vectors at a time, which stay in registers from
// one instruction to the next.
#include <algorithm>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/map.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

constexpr int kMostVectors = kRegisters / 4;

template <MapOp kOp>
HWY_INLINE Vec SinOrCos(Vec x) {
  const Mask near = hn::Le(hn::Abs(x), Splat(kLargestAngle));
  const Vec result = ShiftedSin(hn::IfThenElseZero(near, x), kOp == MapOp::kSin ? 0 : 0.5F);
  if (HWY_LIKELY(hn::AllTrue(Floats(), near))) return result;
  float lanes[kLanes];
  Write(x, lanes);
  for (float& lane : lanes) lane = Evaluate(kOp, lane);
  return hn::IfThenElse(near, result, Read(lanes));
}

// Functions too rare to be compiled into each size of block, and the rarest with no vector form.
HWY_NOINLINE void ComputeRare(MapOp op, float* a, const float* b, int vectors) {
  for (; vectors > 0; --vectors, a += kLanes, b += kLanes) {
    switch (op) {
      case MapOp::kCeil:
        Write(hn::Ceil(Read(a)), a);
        break;
      case MapOp::kLog1p:
        Write(Log1p(Read(a)), a);
        break;
      case MapOp::kErf:
        Write(Erf(Read(a)), a);
        break;
      case MapOp::kSin:
        Write(SinOrCos<MapOp::kSin>(Read(a)), a);
        break;
      case MapOp::kCos:
        Write(SinOrCos<MapOp::kCos>(Read(a)), a);
        break;
      case MapOp::kAtan:
        Write(Atan(Read(a)), a);
        break;
      default:
        for (int i = 0; i < kLanes; ++i) a[i] = Evaluate(op, a[i], b[i]);
    }
  }
}

HWY_INLINE Vec Truth(Mask mask) { return hn::IfThenElseZero(mask, Splat(1)); }

// Does `statement` for each vector i of a block. A lambda would not inherit the target's
// instruction set on every compiler.
#define RUNNEL_EACH(statement) RUNNEL_UNROLL for (int64_t i = 0; i < kVectors; ++i) statement

// Consecutive vectors of one arena, or one vector of consecutive arenas.
template <int kVectors, bool kAcrossStreams>
struct Block {
  using Vecs = Vec[kVectors];

  const MapStep& step;
  float* arena;
  int64_t stride;
  int64_t first;
  // For the results that instructions keep.
  float* kept;

  HWY_INLINE float* Kept(int64_t index, int64_t i) const {
    return kept + (index * kVectors + i) * kLanes;
  }

  HWY_INLINE void Fetch(int index, Vecs& to) const {
    if (index >= std::ssize(step.operands)) {
      RUNNEL_EACH(to[i] = Read(Kept(index, i)));
      return;
    }
    const Feed& feed = step.operands[index];
    const float* base = feed.base.In(arena);
    const int64_t next_arena = kAcrossStreams && feed.base.constants == nullptr ? stride : 0;
    constexpr int64_t kNext = kAcrossStreams ? 0 : 1;
    if (feed.kind == Feed::Kind::kDense) {
      RUNNEL_EACH(to[i] = Read(base + i * next_arena + (first + i * kNext) * kLanes));
    } else if (feed.kind == Feed::Kind::kUniform) {
      RUNNEL_EACH(to[i] = Splat(base[i * next_arena]));
    } else if (feed.kind == Feed::Kind::kVectors) {
      RUNNEL_EACH(to[i] = Read(base + i * next_arena + feed.starts[first + i * kNext]));
    } else {
      RUNNEL_EACH(to[i] = Splat(base[i * next_arena + feed.starts[first + i * kNext]]));
    }
  }

  HWY_INLINE void ComputeInMemory(MapOp op, Vecs& a, const Vecs& b) const {
    RUNNEL_EACH(Write(a[i], Kept(0, i)));
    RUNNEL_EACH(Write(b[i], Kept(kMaxMapRegisters, i)));
    ComputeRare(op, Kept(0, 0), Kept(kMaxMapRegisters, 0), kVectors);
    RUNNEL_EACH(a[i] = Read(Kept(0, i)));
  }

  HWY_INLINE void Unary(MapOp op, Vecs& a) const {
    switch (op) {
      case MapOp::kNeg:
        RUNNEL_EACH(a[i] = hn::Neg(a[i]));
        break;
      case MapOp::kAbs:
        RUNNEL_EACH(a[i] = hn::Abs(a[i]));
        break;
      case MapOp::kSqrt:
        RUNNEL_EACH(a[i] = hn::Sqrt(a[i]));
        break;
      case MapOp::kFloor:
        RUNNEL_EACH(a[i] = hn::Floor(a[i]));
        break;
      case MapOp::kRound:
        RUNNEL_EACH(a[i] = hn::Round(a[i]));
        break;
      case MapOp::kTrunc:
        RUNNEL_EACH(a[i] = hn::Trunc(a[i]));
        break;
      case MapOp::kExp:
        RUNNEL_EACH(a[i] = Exp(a[i]));
        break;
      case MapOp::kExpm1:
        RUNNEL_EACH(a[i] = Expm1(a[i]));
        break;
      case MapOp::kLog:
        RUNNEL_EACH(a[i] = Log(a[i]));
        break;
      case MapOp::kSigmoid:
        RUNNEL_EACH(a[i] = Sigmoid(a[i]));
        break;
      case MapOp::kTanh:
        RUNNEL_EACH(a[i] = Tanh(a[i]));
        break;
      default:
        ComputeInMemory(op, a, a);
    }
  }

  HWY_INLINE void Binary(const MapStep::Instruction& instruction, Vecs& a) const {
    Vecs b;
    Fetch(instruction.arguments[1], b);
    switch (instruction.op) {
      case MapOp::kAdd:
        RUNNEL_EACH(a[i] = a[i] + b[i]);
        break;
      case MapOp::kSub:
        RUNNEL_EACH(a[i] = a[i] - b[i]);
        break;
      case MapOp::kMul:
        RUNNEL_EACH(a[i] = a[i] * b[i]);
        break;
      case MapOp::kDiv:
        RUNNEL_EACH(a[i] = a[i] / b[i]);
        break;
      case MapOp::kMin:
        RUNNEL_EACH(a[i] = Smaller(a[i], b[i]));
        break;
      case MapOp::kMax:
        RUNNEL_EACH(a[i] = Larger(a[i], b[i]));
        break;
      case MapOp::kLeak:
        RUNNEL_EACH(a[i] = Leak(a[i], b[i]));
        break;
      case MapOp::kEqual:
        RUNNEL_EACH(a[i] = Truth(hn::Eq(a[i], b[i])));
        break;
      case MapOp::kLess:
        RUNNEL_EACH(a[i] = Truth(hn::Lt(a[i], b[i])));
        break;
      case MapOp::kLessOrEqual:
        RUNNEL_EACH(a[i] = Truth(hn::Le(a[i], b[i])));
        break;
      case MapOp::kWhere: {
        Vecs c;
        Fetch(instruction.arguments[2], c);
        RUNNEL_EACH(a[i] = hn::IfThenElse(hn::Eq(a[i], Splat(0)), c[i], b[i]));
        break;
      }
      default:
        ComputeInMemory(instruction.op, a, b);
    }
  }

  HWY_INLINE void Run() const {
    Vecs result;
    RUNNEL_EACH(result[i] = Splat(0));
    int64_t index = std::ssize(step.operands);
    for (const MapStep::Instruction& instruction : step.code) {
      if (instruction.arguments[0] != MapStep::kLastResult) Fetch(instruction.arguments[0], result);
      if (Arity(instruction.op) == 1) {
        Unary(instruction.op, result);
      } else {
        Binary(instruction, result);
      }
      if (instruction.keep) RUNNEL_EACH(Write(result[i], Kept(index, i)));
      if (instruction.out >= 0) {
        float* out = arena + instruction.out + first * kLanes;
        RUNNEL_EACH(Write(result[i], out + i * (kAcrossStreams ? stride : kLanes)));
      }
      ++index;
    }
  }
};
#undef RUNNEL_EACH

// Runs vectors [first, end) of one arena, or of a block of arenas. The last block may overlap the
// one before it, and compute some vectors again.
template <int kVectors, bool kAcrossStreams>
HWY_NOINLINE void RunBlocks(const MapStep& step, float* arena, int64_t stride, int first, int end) {
  // Register 0 is an operand, so its room is spare, as is the one past the end.
  HWY_ALIGN float kept[(kMaxMapRegisters + 1) * kVectors * kLanes];
  const int advance = kAcrossStreams ? 1 : kVectors;  // NOLINT(bugprone-branch-clone)
  for (; first < end; first += advance) {
    Block<kVectors, kAcrossStreams>{step, arena, stride, std::min(first, end - advance), kept}
        .Run();
  }
}

void RunMap(const MapStep& step, const Batch& batch) {
  constexpr int kHalf = kMostVectors / 2;
  const int vectors = step.vectors;
  // The vectors past the last whole block are better done across streams, or by a smaller block.
  const int rest = vectors % kMostVectors;
  const bool across = batch.arenas >= kMostVectors;
  const bool overlaps = vectors > kMostVectors && rest > kHalf && !across;
  const int whole = overlaps ? vectors : vectors - rest;
  for (int stream = 0; stream < batch.arenas; ++stream) {
    if (whole > 0) RunBlocks<kMostVectors, false>(step, batch[stream], 0, 0, whole);
    if (across || whole == vectors) continue;
    (rest > 1 && vectors >= kHalf ? RunBlocks<kHalf, false>
                                  : RunBlocks<1, false>)(step, batch[stream], 0, whole, vectors);
  }
  for (int stream = 0; across && rest > 0 && stream < batch.arenas; stream += kMostVectors) {
    RunBlocks<kMostVectors, true>(step, batch[std::min(stream, batch.arenas - kMostVectors)],
                                  batch.stride, whole, vectors);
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
