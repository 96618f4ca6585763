#include "engine/kernels/pack_row.h"

#include <algorithm>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/pack_row.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

// The vector at row[at], with zeros past `depth`.
HWY_INLINE Vec ReadWithin(const float* row, int at, int depth) {
  if (at + kLanes <= depth) return Read(row + at);
  if (at >= depth) return Splat(0);
  return hn::IfThenElseZero(hn::FirstN(Floats(), depth - at), Read(row + at));
}

// In the upper half of each word, rounded to nearest.
HWY_INLINE hn::Vec<Words> ToBFloat16(Vec x) {
  return hn::And(hn::BitCast(Words(), x) + hn::Set(Words(), 0x8000), hn::Set(Words(), 0xffff0000));
}

void PackBFloat16(const float* row, int depth, int count, float* words) {
  for (int i = 0; i < count; i += kLanes) {
    const auto low = hn::ShiftRight<16>(ToBFloat16(Read(row + i)));
    Write(hn::BitCast(Floats(), hn::Or(low, ToBFloat16(ReadWithin(row, count + i, depth)))),
          words + i);
  }
}

// A row's activations, a vector at a time, with zeros past the end. Terms and words are counted in
// floats, so an interleaved row is like a separate one that is a vector's length times as deep.
struct Terms {
  const float* row;
  int depth;

  HWY_INLINE Vec operator[](int at) const { return ReadWithin(row, at, depth); }
};

// The least and the greatest of each lane and zero. The second only if `kBoth`.
template <bool kBoth>
HWY_INLINE void FindRange(Terms terms, Vec& low, Vec& high) {
  const int whole = terms.depth - terms.depth % (2 * kLanes);
  Vec lows[2] = {terms[whole], terms[whole + kLanes]};
  Vec highs[2] = {lows[0], lows[1]};
  for (int i = 0; i < whole; i += 2 * kLanes) {
    RUNNEL_UNROLL
    for (int j = 0; j < 2; ++j) {
      const Vec x = Read(terms.row + i + j * kLanes);
      lows[j] = hn::Min(x, lows[j]);
      if (kBoth) highs[j] = hn::Max(x, highs[j]);
    }
  }
  low = hn::Min(hn::Min(lows[0], lows[1]), Splat(0));
  high = hn::Max(hn::Max(highs[0], highs[1]), Splat(0));
}

// Adding this rounds to a whole number, and leaves it in the low bits.
constexpr float kRounder = 0x1.8p23F;

struct Levels {
  Vec per_step;
  Vec shift;
  Vec most;

  // The byte of the level of `x`, plus kRounder.
  HWY_INLINE Vec Of(Vec x) const { return hn::Min(hn::MulAdd(x, per_step, shift), most); }
};

// The levels of a QuantizeStep. It rounds before it adds the zero point, which decides ties.
struct GivenLevels {
  Vec scale;
  Vec least;
  Vec most;
  Vec zero;
  Vec shift;

  HWY_INLINE Vec Of(Vec x) const {
    return Smaller(most, Larger(least, x / scale + Splat(kRounder))) - zero;
  }
};

template <int kPart>
HWY_INLINE hn::Vec<Ints> AsByte(Vec level) {
  return hn::ShiftLeft<8 * kPart>(hn::And(hn::BitCast(Ints(), level), hn::Set(Ints(), 0xff)));
}

HWY_INLINE Vec AsInteger(Vec whole) { return hn::BitCast(Floats(), hn::ConvertTo(Ints(), whole)); }

template <bool kWhole>
HWY_INLINE void WriteOrFirst(Vec value, float* to) {
  if (kWhole) return Write(value, to);
  *to = hn::GetLane(value);
}

template <bool kInterleaved>
HWY_INLINE Vec ReadScalar(Address address, const float* arena) {
  return kInterleaved && address.constants == nullptr ? Read(address.In(arena))
                                                      : Splat(*address.In(arena));
}

// A level's `shift` is kRounder less `zero`.
template <bool kInterleaved, class AnyLevels>
HWY_INLINE void WriteLevels(const Panels& weights, const float* row, const AnyLevels& levels,
                            Vec step, Vec zero, float* words) {
  constexpr int kUnit = kInterleaved ? kLanes : 1;
  const Terms terms = {row, weights.depth * kUnit};
  const int count = weights.words * kUnit;
  for (int i = 0; i < count; i += kLanes) {
    const auto even =
        hn::Or(AsByte<0>(levels.Of(Read(row + i))), AsByte<2>(levels.Of(terms[2 * count + i])));
    const auto odd =
        hn::Or(AsByte<1>(levels.Of(terms[count + i])), AsByte<3>(levels.Of(terms[3 * count + i])));
    Write(hn::BitCast(Floats(), hn::Or(even, odd)), words + i);
  }
  WriteOrFirst<kInterleaved>(step, words + count);
  WriteOrFirst<kInterleaved>(AsInteger(zero), words + count + kUnit);
  if (!weights.has_offsets) return;
  Vec sum = Splat(0);
  for (int i = 0; i < terms.depth; i += kLanes) sum = sum + (levels.Of(terms[i]) - levels.shift);
  WriteOrFirst<kInterleaved>(AsInteger(kInterleaved ? sum : hn::SumOfLanes(Floats(), sum)),
                             words + count + 2 * kUnit);
}

template <bool kInterleaved, bool kHasStep>
HWY_INLINE void PackInt8(const Panels& weights, const float* row, Vec step, float* words) {
  const Terms terms = {row, weights.depth * (kInterleaved ? kLanes : 1)};
  Vec low = Splat(0);
  Vec high = Splat(0);
  FindRange<!kHasStep>(terms, low, high);
  if (!kInterleaved) low = hn::MinOfLanes(Floats(), low);
  if (!kHasStep) {
    if (!kInterleaved) high = hn::MaxOfLanes(Floats(), high);
    step = hn::Max(high - low, Splat(1e-30F)) * Splat(1.0F / 255);
  }
  const Vec per_step = Splat(1) / step;
  const Vec lowest_byte = Splat(kSignedRows ? INT8_MIN : 0);
  // Rounding `low` upwards could leave its own byte under the lowest, so a tie goes down.
  const Vec zero = hn::Ceil(hn::MulAdd(low, per_step, Splat(-0.501F))) - lowest_byte;
  const Levels levels = {per_step, Splat(kRounder) - zero, Splat(kRounder + 255) + lowest_byte};
  WriteLevels<kInterleaved>(weights, row, levels, step, zero, words);
}

template <bool kInterleaved>
void PackAll(const Layer& layer, float* arena, std::span<const float*> rows, Rows packed) {
  const Panels weights = layer.weights;
  const std::optional<Address>& given = layer.row_step;
  const Vec step = given ? ReadScalar<kInterleaved>(*given, arena) : Splat(0);
  float* words = arena + packed.first;
  for (const float*& row : rows) {
    if (weights.precision != Precision::kInt8) {
      PackBFloat16(row, weights.depth, weights.words, words);
    } else if (given) {
      PackInt8<kInterleaved, true>(weights, row, step, words);
    } else {
      PackInt8<kInterleaved, false>(weights, row, step, words);
    }
    row = words;
    words += packed.stride;
  }
}

template <bool kInterleaved>
void QuantizeRows(const QuantizeStep& step, const ArenaBatch& batch) {
  const Panels weights = step.weights;
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    const Vec least = Splat(step.least) - ReadScalar<kInterleaved>(step.zero_point, arena);
    const Vec zero = least - Splat(kSignedRows ? INT8_MIN : 0);
    const GivenLevels levels = {.scale = ReadScalar<kInterleaved>(step.scale, arena),
                                .least = least + Splat(kRounder),
                                .most = least + Splat(kRounder + UINT8_MAX),
                                .zero = zero,
                                .shift = Splat(kRounder) - zero};
    for (int row = 0; row < step.count; ++row) {
      WriteLevels<kInterleaved>(weights, arena + step.in[row], levels, Splat(1), zero,
                                arena + step.out[row]);
    }
  }
}

void RunQuantizer(const QuantizeStep& step, const ArenaBatch& batch) {
  (batch.interleaved ? QuantizeRows<true> : QuantizeRows<false>)(step, batch);
}

void PackWords(const Layer& layer, bool interleaved, float* arena, std::span<const float*> rows,
               Rows packed) {
  (interleaved ? PackAll<true> : PackAll<false>)(layer, arena, rows, packed);
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(RunQuantizer);
void RunStep(const QuantizeStep& step, const ArenaBatch& batch) {
  HWY_DYNAMIC_DISPATCH(RunQuantizer)(step, batch);
}

HWY_EXPORT(PackWords);
void PackRows(const Layer& layer, bool interleaved, float* arena, std::span<const float*> rows,
              Rows packed) {
  HWY_DYNAMIC_DISPATCH(PackWords)(layer, interleaved, arena, rows, packed);
}

}  // namespace runnel
#endif
