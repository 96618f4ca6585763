#include "engine/datum.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace runnel {
namespace {

static_assert(std::endian::native == std::endian::little);

Datum Wrapped(Datum integer, DataType type) {
  switch (type) {
    case DataType::kBool:
      return integer != 0 ? 1 : 0;
    case DataType::kInt8:
      return static_cast<int8_t>(integer);  // NOLINT(bugprone-signed-char-misuse)
    case DataType::kUint8:
      return static_cast<uint8_t>(integer);
    case DataType::kInt16:
      return static_cast<int16_t>(integer);
    case DataType::kUint16:
      return static_cast<uint16_t>(integer);
    case DataType::kInt32:
      return static_cast<int32_t>(integer);
    case DataType::kUint32:
      return static_cast<uint32_t>(integer);
    default:
      return integer;
  }
}

Datum CastDouble(double number, DataType to) {
  if (to == DataType::kFloat64) return DatumOf(number);
  if (to == DataType::kFloat32) return DatumOf(static_cast<float>(number));
  if (IsFloat(to)) return DatumOf(RoundTo(to, static_cast<float>(number)));
  if (to == DataType::kBool) return number != 0 ? 1 : 0;
  if (std::isnan(number)) return 0;
  if (number < 0x1p63) return Wrapped(static_cast<Datum>(std::max(number, -0x1p63)), to);
  if (to != DataType::kUint64) return Wrapped(INT64_MAX, to);
  return static_cast<Datum>(number < 0x1p64 ? static_cast<uint64_t>(number) : UINT64_MAX);
}

// Going by way of a double would round twice.
template <class Integer>
Datum IntegerToFloat(Integer integer, DataType to) {
  return to == DataType::kFloat64 ? DatumOf(static_cast<double>(integer))
                                  : CastDouble(static_cast<float>(integer), to);
}

}  // namespace

Datum ReadDatum(DataType type, const void* element) {
  if (IsFloat(type) && !IsExact(type)) {
    float value = 0;
    ToFloats(type, element, {&value, 1});
    return DatumOf(value);
  }
  Datum datum = 0;
  std::memcpy(&datum, element, ByteSize(type));
  return Wrapped(datum, type);
}

void WriteDatum(Datum datum, DataType type, void* element) {
  if (IsFloat(type) && !IsExact(type)) {
    const auto value = static_cast<float>(DoubleOf(datum));
    FromFloats({&value, 1}, type, element);
  } else {
    std::memcpy(element, &datum, ByteSize(type));
  }
}

Datum CastDatum(Datum datum, DataType from, DataType to) {
  if (from == to) return Wrapped(datum, to);
  if (IsFloat(from)) return CastDouble(DoubleOf(datum), to);
  if (!IsFloat(to)) return Wrapped(datum, to);
  return from == DataType::kUint64 ? IntegerToFloat(static_cast<uint64_t>(datum), to)
                                   : IntegerToFloat(datum, to);
}

void ToWords(DataType type, const void* elements, std::span<float> words) {
  if (!IsExact(type)) return ToFloats(type, elements, words);
  const auto* bytes = static_cast<const std::byte*>(elements);
  if (ByteSize(type) == sizeof(Datum)) {
    std::copy_n(bytes, words.size_bytes(), std::as_writable_bytes(words).data());
    return;
  }
  for (size_t i = 0; i < words.size() / 2; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, bytes + i * sizeof word, sizeof word);
    const Datum datum = Wrapped(word, type);
    std::memcpy(&words[2 * i], &datum, sizeof datum);
  }
}

void FromWords(std::span<const float> words, DataType type, void* elements) {
  if (!IsExact(type)) return FromFloats(words, type, elements);
  auto* bytes = static_cast<std::byte*>(elements);
  if (ByteSize(type) == sizeof(Datum)) {
    std::ranges::copy(std::as_bytes(words), bytes);
    return;
  }
  for (size_t i = 0; i < words.size() / 2; ++i) {
    std::memcpy(bytes + i * sizeof(float), &words[2 * i], sizeof(float));
  }
}

std::vector<float> FloatsToWords(std::span<const float> values, DataType type) {
  if (!IsExact(type)) return {values.begin(), values.end()};
  std::vector<float> words(2 * values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Datum datum = CastDouble(values[i], type);
    std::memcpy(&words[2 * i], &datum, sizeof datum);
  }
  return words;
}

std::vector<double> DoublesIn(std::span<const float> words, DataType type) {
  if (!IsExact(type)) return {words.begin(), words.end()};
  std::vector<double> values(words.size() / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = DoubleOf(CastDatum(ReadDatum(type, &words[2 * i]), type, DataType::kFloat64));
  }
  return values;
}

std::vector<float> WordsToFloats(std::span<const float> words, DataType type) {
  if (!IsExact(type)) return {words.begin(), words.end()};
  std::vector<float> values(words.size() / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    const Datum datum = CastDatum(ReadDatum(type, &words[2 * i]), type, DataType::kFloat32);
    values[i] = static_cast<float>(DoubleOf(datum));
  }
  return values;
}

}  // namespace runnel
