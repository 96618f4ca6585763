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

// Vectors in a block. A larger one spreads the cost of interpreting further.
constexpr int kUsualBlock = kRegisters / 4;
constexpr int kLargeBlock = kFewShapes ? kUsualBlock : 2 * kUsualBlock;
constexpr int kSmallBlock = kFewShapes ? 1 : kUsualBlock / 2;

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
        for (int i = 0; i < kLanes; ++i) a[i] = Evaluate(op, a[i], Arity(op) > 1 ? b[i] : 0);
    }
  }
}

HWY_INLINE Vec Truth(Mask mask) { return hn::IfThenElseZero(mask, Splat(1)); }

// Does `statement` for each vector i of a block. A lambda would not inherit the target's
// instruction set on every compiler.
#define RUNNEL_EACH(statement) RUNNEL_UNROLL for (int64_t i = 0; i < kVectors; ++i) statement

// The ways to read vector i of a block's operand. Each instruction is compiled for each of them, so
// that its operand goes from memory straight into the arithmetic.
template <bool kSplat>
struct Spaced {
  const float* first;
  int64_t step;
  HWY_INLINE Vec operator[](int64_t i) const { return ReadOrSplat<kSplat>(first + i * step); }
};

template <bool kSplat>
struct Listed {
  const float* base;
  const int32_t* starts;
  HWY_INLINE Vec operator[](int64_t i) const { return ReadOrSplat<kSplat>(base + starts[i]); }
};

// Consecutive vectors of one arena, or one vector of consecutive arenas.
template <int kVectors, bool kAcrossStreams>
struct Block {
  using Vecs = Vec[kVectors];

  std::span<const Feed> operands;
  float* arena;
  int64_t stride;
  int64_t first;
  // For the results that instructions keep.
  float* kept;

  HWY_INLINE float* Kept(int64_t index, int64_t i) const {
    return kept + (index * kVectors + i) * kLanes;
  }

  // a = op(a, register `index`), or with kTakes that register itself.
  template <bool kTakes>
  HWY_INLINE void With(int index, MapOp op, Vecs& a) const {
    const float* dense = Kept(index, 0);
    if (index < std::ssize(operands)) {
      const Feed& feed = operands[index];
      const float* base = feed.base.In(arena);
      if constexpr (kAcrossStreams) {
        const int64_t step = feed.base.constants == nullptr ? stride : 0;
        base += feed.StartOf(first, kLanes);
        return feed.splats() ? Binary<kTakes>(op, a, Spaced<true>{base, step})
                             : Binary<kTakes>(op, a, Spaced<false>{base, step});
      }
      if (feed.kind == Feed::Kind::kUniform) return Binary<kTakes>(op, a, Spaced<true>{base, 0});
      if (feed.kind == Feed::Kind::kSplats) {
        return Binary<kTakes>(op, a, Listed<true>{base, feed.starts.data() + first});
      }
      if (feed.kind == Feed::Kind::kVectors) {
        return Binary<kTakes>(op, a, Listed<false>{base, feed.starts.data() + first});
      }
      dense = base + first * kLanes;
    }
    Binary<kTakes>(op, a, Spaced<false>{dense, kLanes});
  }

  // The second operand, if any, is in the spare room.
  HWY_INLINE void ComputeInMemory(MapOp op, Vecs& a) const {
    RUNNEL_EACH(Write(a[i], Kept(0, i)));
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
        ComputeInMemory(op, a);
    }
  }

  template <bool kTakes, class Source>
  HWY_INLINE void Binary(MapOp op, Vecs& a, Source b) const {
    if constexpr (kTakes) {
      RUNNEL_EACH(a[i] = b[i]);
      return;
    }
    switch (op) {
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
      default:
        RUNNEL_EACH(Write(b[i], Kept(kMaxMapRegisters, i)));
    }
  }

  // Finishes the instructions for which Binary only put the second operand in the spare room.
  HWY_INLINE void Uncommon(const MapStep::Instruction& instruction, Vecs& a) const {
    const Spaced<false> b = {Kept(kMaxMapRegisters, 0), kLanes};
    switch (instruction.op) {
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
        RUNNEL_EACH(Write(a[i], Kept(0, i)));
        With<true>(instruction.arguments[2], instruction.op, a);
        RUNNEL_EACH(a[i] = hn::IfThenElse(hn::Eq(Read(Kept(0, i)), Splat(0)), a[i], b[i]));
        break;
      }
      default:
        ComputeInMemory(instruction.op, a);
    }
  }

  HWY_INLINE void Run(std::span<const MapStep::Instruction> code) const {
    Vecs result;
    RUNNEL_EACH(result[i] = Splat(0));
    int64_t index = std::ssize(operands);
    for (const MapStep::Instruction& instruction : code) {
      const MapOp op = instruction.op;
      if (instruction.arguments[0] != MapStep::kLastResult) {
        With<true>(instruction.arguments[0], op, result);
      }
      if (Arity(op) == 1) {
        Unary(op, result);
      } else {
        With<false>(instruction.arguments[1], op, result);
        if (op > MapOp::kMax) Uncommon(instruction, result);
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
  const std::span<const Feed> operands = step.operands;
  const std::span<const MapStep::Instruction> code = step.code;
  for (; first < end; first += advance) {
    Block<kVectors, kAcrossStreams>{operands, arena, stride, std::min(first, end - advance), kept}
        .Run(code);
  }
}

// The last block of arenas may overlap the one before it.
template <int kArenas>
void RunAcrossStreams(const MapStep& step, const ArenaBatch& batch, int first) {
  for (int stream = 0; stream < batch.arenas; stream += kArenas) {
    RunBlocks<kArenas, true>(step, batch[std::min(stream, batch.arenas - kArenas)], batch.stride,
                             first, step.vectors);
  }
}

// The vectors from `first` on, which are fewer than a block, of every arena.
void RunRest(const MapStep& step, const ArenaBatch& batch, int first) {
  const int rest = step.vectors - first;
  if (batch.arenas >= kUsualBlock && !step.in_place) {
    return RunAcrossStreams<kUsualBlock>(step, batch, first);
  }
  if (batch.arenas >= kSmallBlock && rest < kSmallBlock && !step.in_place) {
    return RunAcrossStreams<kSmallBlock>(step, batch, first);
  }
  auto run = RunBlocks<1, false>;
  if (!step.in_place && rest > 1 && step.vectors >= kSmallBlock) {
    run = RunBlocks<kSmallBlock, false>;
  }
  if (!step.in_place && rest > kSmallBlock && first > 0) run = RunBlocks<kUsualBlock, false>;
  for (int stream = 0; stream < batch.arenas; ++stream) {
    run(step, batch[stream], 0, first, step.vectors);
  }
}

void RunMap(const MapStep& step, const ArenaBatch& batch) {
  const int large = step.vectors - step.vectors % kLargeBlock;
  const int whole = step.vectors - step.vectors % kUsualBlock;
  for (int stream = 0; whole > 0 && stream < batch.arenas; ++stream) {
    if (large > 0) RunBlocks<kLargeBlock, false>(step, batch[stream], 0, 0, large);
    if (whole > large) RunBlocks<kUsualBlock, false>(step, batch[stream], 0, large, whole);
  }
  if (whole < step.vectors) RunRest(step, batch, whole);
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunMap);
void RunStep(const MapStep& step, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(RunMap)(step, batch);
}

}  // namespace runnel
#endif
