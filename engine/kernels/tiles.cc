#include "engine/kernels/tiles.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/tiles.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

// Stops the compiler from folding a load into each of its uses, which would repeat it.
HWY_INLINE void KeepInRegister([[maybe_unused]] Vec& value) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
}

// Highway 1.0 has neither instruction. As assembly they need no target of their own; HasDotProducts
// checks the CPU.
constexpr bool kHasDots = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

template <Precision kPrecision>
HWY_INLINE Vec Accumulate(Vec activations, Vec weights, Vec sum) {
  if constexpr (kPrecision == Precision::kFloat32) return hn::MulAdd(activations, weights, sum);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (kPrecision == Precision::kBFloat16) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(activations.raw), "v"(weights.raw));
  } else {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(activations.raw), "v"(weights.raw));
  }
#elif HWY_TARGET == HWY_AVX2
  // |a| * (w with a's sign), in pairs that cannot saturate while no weight is -128.
  const __m256i row = _mm256_castps_si256(activations.raw);
  const __m256i pairs = _mm256_maddubs_epi16(
      _mm256_abs_epi8(row), _mm256_sign_epi8(_mm256_castps_si256(weights.raw), row));
  sum.raw = _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(sum.raw),
                                                 _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
  KeepInRegister(sum);
#endif
  return sum;
}

template <Finish::Kind kKind>
HWY_INLINE Vec Finished(Vec sum, Vec operand) {
  if (kKind == Finish::Kind::kAdd || kKind == Finish::Kind::kAddRows) return sum + operand;
  if (kKind == Finish::Kind::kMul || kKind == Finish::Kind::kMulRows ||
      kKind == Finish::Kind::kScale) {
    return sum * operand;
  }
  if (kKind == Finish::Kind::kLeak) return Leak(sum, operand);
  return kKind == Finish::Kind::kMax ? Larger(sum, operand) : Smaller(sum, operand);
}

// How a tile goes through its panel: see TileSet.
enum class Reading : uint8_t { kShared, kStreaming, kSkipping };

// Separate: each sum is a vector of columns; activations are broadcast and weights loaded.
// Interleaved: each sum is one column for a vector of streams; weights are broadcast and
// activations loaded.
template <bool kInterleaved, int kRows, int kVectors, Precision kPrecision,
          Reading kReading = Reading::kShared>
struct Tile {
  Vec sums[kRows][kVectors];

  // An implicit constructor lacks the target's attributes, which NEON's vectors need in theirs.
  HWY_INLINE Tile() {}

  static int64_t NextColumn(const TileJob& job) {
    return kInterleaved ? job.column_stride : kLanes;
  }

  // Where vector `v` of a row of weights is, from that row's start.
  static int64_t Place(int64_t v, int64_t upper_half) {
    if (kInterleaved) return v;
    const int64_t beyond = v * kLanes - Panels::kLargePitch;
    return beyond < 0 ? v * kLanes : upper_half + beyond;
  }

  HWY_INLINE void Multiply(const TileJob& job, const float* weights, int row) {
    const int64_t upper_half = job.upper_half;
    const int64_t pitch = job.pitch;
    const float* in[kRows];
    RUNNEL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      in[r] = job.in[row + r];
      RUNNEL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Splat(0);
    }
    constexpr bool kSkips = kReading == Reading::kSkipping;
    constexpr bool kStreams = kReading == Reading::kStreaming;
    // Several rows must hide the latency of main memory. One or two would only lose room in L1.
    constexpr int kTermsAhead = kRows > 2 ? 32 : 8;
    // A thinner tile is bound by its loads, and a fetch is one more.
    constexpr bool kHasTimeToFetch = kRows > 2 && kVectors > 1 && !kInterleaved;
    const int32_t* term = job.terms;
    const int32_t* end = term + job.words;
    const int32_t* turn = end - std::min(job.words, kTermsAhead);
    const float* ahead = kStreams ? weights + kTermsAhead * pitch : job.ahead;
    do {
      if (kStreams) {
        if (term == turn) ahead = job.ahead;
        RUNNEL_UNROLL
        for (int i = 0; i < kVectors * kLanes; i += kMaxLanes) __builtin_prefetch(ahead + i);
        ahead += pitch;
      } else if (kHasTimeToFetch) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += kMaxLanes;
      }
      AddTerm(in, *term, kSkips ? weights + *term * pitch : weights, upper_half);
      if (!kSkips) weights += pitch;
    } while (++term != end);
    if constexpr (kPrecision == Precision::kInt8) Dequantize(job, in, weights);
  }

  static HWY_INLINE hn::Vec<Ints> AsInts(Vec words) { return hn::BitCast(Ints(), words); }

  static HWY_INLINE Vec WordOf(const float* row, int64_t word) {
    return kInterleaved ? Read(row + word * kLanes) : Splat(row[word]);
  }

  // Adds each row's integer `of_row` times each column's integer in `columns`.
  HWY_INLINE void Correct(const float* const* in, int of_row, const float* columns,
                          int64_t upper_half) {
    RUNNEL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto column = AsInts(ReadOrSplat<kInterleaved>(columns + Place(v, upper_half)));
      RUNNEL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r][v] =
            hn::BitCast(Floats(), AsInts(sums[r][v]) + column * AsInts(WordOf(in[r], of_row)));
      }
    }
  }

  // See Panels and PackRows. The sums of levels are exact, and are rounded once.
  HWY_INLINE void Dequantize(const TileJob& job, const float* const* in, const float* columns) {
    const int words = job.words;
    const int64_t upper_half = job.upper_half;
    Correct(in, words + 1, columns + job.pitch, upper_half);
    if (job.has_offsets) Correct(in, words + 2, columns + 2 * job.pitch, upper_half);
    RUNNEL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec scale = ReadOrSplat<kInterleaved>(columns + Place(v, upper_half));
      RUNNEL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r][v] = hn::ConvertTo(Floats(), AsInts(sums[r][v])) * WordOf(in[r], words) * scale;
      }
    }
  }

  // Holds the shorter side in registers, and passes the longer through one.
  HWY_INLINE void AddTerm(const float* const* in, int64_t term, const float* weights,
                          int64_t upper_half) {
    constexpr bool kHoldRows = kRows <= kVectors;
    constexpr int kHeld = std::min(kRows, kVectors);
    constexpr int kPassing = std::max(kRows, kVectors);
    Vec held[kHeld];
    RUNNEL_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      held[i] = kHoldRows ? ReadOrSplat<!kInterleaved>(in[i] + term)
                          : ReadOrSplat<kInterleaved>(weights + Place(i, upper_half));
    }
    RUNNEL_UNROLL
    for (int j = 0; j < kPassing; ++j) {
      Vec passing = kHoldRows ? ReadOrSplat<kInterleaved>(weights + Place(j, upper_half))
                              : ReadOrSplat<!kInterleaved>(in[j] + term);
      if (kHeld > 1) KeepInRegister(passing);
      RUNNEL_UNROLL
      for (int i = 0; i < kHeld; ++i) {
        Vec& sum = kHoldRows ? sums[i][j] : sums[j][i];
        sum = Accumulate<kPrecision>(kHoldRows ? held[i] : passing, kHoldRows ? passing : held[i],
                                     sum);
      }
    }
  }

  template <Finish::Kind kKind>
  HWY_INLINE void Apply(const TileJob& job, const float* columns, int row, int vector) {
    constexpr bool kTakesRows = kKind >= Finish::Kind::kAddRows;
    RUNNEL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int at = vector + v;
      RUNNEL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec operand =
            kKind == Finish::Kind::kScale ? ReadOrSplat<!kInterleaved>(job.scale[row + r])
            : kTakesRows                  ? Read(job.other[row + r] + at * NextColumn(job))
                         : ReadOrSplat<kInterleaved>(columns + (kInterleaved ? at : at * kLanes));
        sums[r][v] = Finished<kKind>(sums[r][v], operand);
      }
    }
  }

  static void Run(const TileJob& job, const float* weights, int row, int vector) {
    using Kind = Finish::Kind;
    Tile tile;
    tile.Multiply(job, weights, row);
    for (const Finish& finish : job.finishes) {
      const float* columns = finish.columns.In(job.arena);
      switch (finish.kind) {
        case Kind::kAdd:
          tile.template Apply<Kind::kAdd>(job, columns, row, vector);
          break;
        case Kind::kMul:
          tile.template Apply<Kind::kMul>(job, columns, row, vector);
          break;
        case Kind::kLeak:
          tile.template Apply<Kind::kLeak>(job, columns, row, vector);
          break;
        case Kind::kMax:
          tile.template Apply<Kind::kMax>(job, columns, row, vector);
          break;
        case Kind::kMin:
          tile.template Apply<Kind::kMin>(job, columns, row, vector);
          break;
        case Kind::kScale:
          tile.template Apply<Kind::kScale>(job, columns, row, vector);
          break;
        case Kind::kAddRows:
          tile.template Apply<Kind::kAddRows>(job, columns, row, vector);
          break;
        case Kind::kMulRows:
          tile.template Apply<Kind::kMulRows>(job, columns, row, vector);
          break;
      }
    }
    const int64_t next = NextColumn(job);
    RUNNEL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* out = job.out[row + r] + vector * next;
      RUNNEL_UNROLL
      for (int v = 0; v < kVectors; ++v) Write(tile.sums[r][v], out + v * next);
    }
  }
};

int ListTerms(const float* row, int depth, int32_t* terms) {
  int count = 0;
  for (int i = 0; i < depth; i += kLanes) {
    const Mask wanted = hn::AndNot(hn::Eq(Read(row + i), Splat(0)),
                                   hn::FirstN(Floats(), std::min(depth - i, kLanes)));
    hn::StoreU(
        hn::Compress(hn::Iota(Ints(), 0) + hn::Set(Ints(), i), hn::RebindMask(Ints(), wanted)),
        Ints(), terms + count);
    count += static_cast<int>(hn::CountTrue(Floats(), wanted));
  }
  return count;
}

constexpr bool Fits(bool interleaved, int rows, int vectors) {
  if (rows == 0 || vectors == 0 || rows * vectors + std::min(rows, vectors) >= kRegisters) {
    return false;
  }
  if (kFewShapes && (rows > 2 || vectors > 4)) return false;
  return interleaved ? vectors <= kLanes && std::has_single_bit<unsigned>(vectors)
                     : vectors <= Panels::kMostVectors;
}

template <bool kInterleaved, int kRows, int kVectors, Precision kPrecision>
constexpr void AddShape(TileSet& set) {
  TileSet::Shapes& shapes = set.by_precision[static_cast<int>(kPrecision)];
  shapes.kernels[kRows][kVectors] = Tile<kInterleaved, kRows, kVectors, kPrecision>::Run;
  shapes.most_rows[kVectors] = std::max(shapes.most_rows[kVectors], kRows);
  shapes.most_vectors[kRows] = std::max(shapes.most_vectors[kRows], kVectors);
}

template <bool kInterleaved, int kRows, int kVectors>
constexpr void AddTile(TileSet& set) {
  if constexpr (Fits(kInterleaved, kRows, kVectors)) {
    AddShape<kInterleaved, kRows, kVectors, Precision::kFloat32>(set);
    if constexpr (kRows == 1 && !kInterleaved) {
      set.skipping[1][kVectors] =
          Tile<false, 1, kVectors, Precision::kFloat32, Reading::kSkipping>::Run;
    }
    if constexpr (!kInterleaved && kVectors * kLanes <= Panels::kLargePitch &&
                  2 * kVectors * kLanes > Panels::kLargePitch) {
      set.streaming[kRows][kVectors] =
          Tile<false, kRows, kVectors, Precision::kFloat32, Reading::kStreaming>::Run;
    }
    if constexpr (kHasDots && !kInterleaved) {
      AddShape<false, kRows, kVectors, Precision::kBFloat16>(set);
    }
    // Without dot products, bytes need more registers to work in.
    if constexpr (kHasDots ||
                  (kSignedRows &&
                   kRows * kVectors + 2 * std::min(kRows, kVectors) + 3 <= kRegisters)) {
      AddShape<kInterleaved, kRows, kVectors, Precision::kInt8>(set);
    }
  }
}

template <bool kInterleaved, int... kShapes>
constexpr TileSet MakeTiles(std::integer_sequence<int, kShapes...> /*shapes*/) {
  TileSet set{.lanes = kLanes, .list_terms = ListTerms};
  (AddTile<kInterleaved, kShapes / kMaxLanes + 1, kShapes % kMaxLanes + 1>(set), ...);
  return set;
}

bool HasSignedRows() { return kSignedRows; }

const TileSet* TilesFor(bool interleaved) {
  constexpr auto kShapes = std::make_integer_sequence<int, TileSet::kMaxRows * kMaxLanes>();
  static constexpr TileSet kSeparate = MakeTiles<false>(kShapes);
  static constexpr TileSet kInterleaved = MakeTiles<true>(kShapes);
  return interleaved ? &kInterleaved : &kSeparate;
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(TilesFor);
HWY_EXPORT(HasSignedRows);
const TileSet& Tiles(bool interleaved) { return *HWY_DYNAMIC_DISPATCH(TilesFor)(interleaved); }

bool HasDotProducts(Precision precision) {
  if (Tiles(false).by_precision[static_cast<int>(precision)].kernels[1][1] == nullptr) return false;
#if HWY_ARCH_X86
  if (precision == Precision::kBFloat16) return __builtin_cpu_supports("avx512bf16") != 0;
  if (precision == Precision::kInt8)
    return HWY_DYNAMIC_DISPATCH(HasSignedRows)() || __builtin_cpu_supports("avx512vnni") != 0;
#endif
  return true;
}

int LeastInt8Weight() { return HWY_DYNAMIC_DISPATCH(HasSignedRows)() ? -INT8_MAX : INT8_MIN; }

}  // namespace runnel
#endif
