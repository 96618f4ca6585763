// One element of any type, held without loss, and how elements lie in the engine's memory.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

// An integer or a bool as itself, and a floating-point number as the bits of a double. The type
// travels beside it.
using Datum = int64_t;

inline Datum DatumOf(double number) { return std::bit_cast<Datum>(number); }
inline double DoubleOf(Datum datum) { return std::bit_cast<double>(datum); }

// `element` needs no alignment.
Datum ReadDatum(DataType type, const void* element);
void WriteDatum(Datum datum, DataType type, void* element);

// ONNX's Cast. Integers wrap. A float is first cut towards zero and saturated to 64 bits, with 0
// for NaN.
Datum CastDatum(Datum datum, DataType from, DataType to);

// Rises with the value, or with `descending` falls. A NaN is above infinity, and both zeros are
// one.
inline uint64_t SortKey(Datum datum, DataType type, bool descending) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  auto key = static_cast<uint64_t>(datum);
  if (IsFloat(type)) {
    const double number = DoubleOf(datum);
    key = std::isnan(number) ? UINT64_MAX : number < 0 ? ~key : key | kSign;
  } else if (type != DataType::kUint64) {
    key ^= kSign;
  }
  return descending ? ~key : key;
}

// The arena and a stream's state are made of 32-bit words, typed as floats. An element of an exact
// type, which float32 cannot stand in for, takes two: the halves of its Datum, low one first. Any
// other is one float32.
constexpr bool IsExact(DataType type) {
  return type == DataType::kInt32 || type == DataType::kUint32 || type == DataType::kInt64 ||
         type == DataType::kUint64 || type == DataType::kFloat64;
}
constexpr int WordsPerElement(DataType type) { return IsExact(type) ? 2 : 1; }
// The type in which elements of `type` are held.
constexpr DataType HeldAs(DataType type) { return IsExact(type) ? type : DataType::kFloat32; }

inline int64_t WordCount(DataType type, std::span<const int64_t> shape) {
  return ElementCount(shape) * WordsPerElement(type);
}

// Each converts as many elements as `words` hold.
void ToWords(DataType type, const void* elements, std::span<float> words);
void FromWords(std::span<const float> words, DataType type, void* elements);

// `values`, cast to `type`, as words; and back, rounded.
std::vector<float> FloatsToWords(std::span<const float> values, DataType type);
std::vector<float> WordsToFloats(std::span<const float> words, DataType type);
std::vector<double> DoublesIn(std::span<const float> words, DataType type);

}  // namespace runnel
