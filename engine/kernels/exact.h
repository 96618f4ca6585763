// Elements of the exact types in an arena. Their two words lie `unit` floats apart: 1 if the arena
// is separate, and a vector if it is interleaved.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/datum.h"
#include "engine/kernels/transfer.h"

namespace runnel {

// As a Datum of type `held`.
inline Datum ReadHeld(const float* at, DataType held, int64_t unit) {
  if (!IsExact(held)) return DatumOf(*at);
  return static_cast<Datum>(std::bit_cast<uint32_t>(at[0]) |
                            uint64_t{std::bit_cast<uint32_t>(at[unit])} << 32);
}

inline void WriteHeld(Datum datum, float* at, DataType held, int64_t unit) {
  if (!IsExact(held)) {
    *at = static_cast<float>(DoubleOf(datum));
    return;
  }
  at[0] = std::bit_cast<float>(static_cast<uint32_t>(datum));
  at[unit] = std::bit_cast<float>(static_cast<uint32_t>(datum >> 32));
}

inline void CopyWords(const float* from, int64_t from_unit, int64_t count, float* to,
                      int64_t to_unit) {
  if (from_unit == 1 && to_unit == 1 && count > 4) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_unit] = from[i * from_unit];
  }
}

// A bad index fails its chunk afterwards; it must not reach out of bounds meanwhile.
inline int64_t ClampedRow(float index, int32_t rows) {
  return static_cast<int64_t>(index > 0 ? std::min(index, static_cast<float>(rows - 1)) : 0);
}

// As NonFiniteStreams, for the words of float64 elements.
uint64_t NonFiniteDoubles(Stretch stretch, const ArenaBatch& batch);

}  // namespace runnel
