#include "formats/array.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace runnel {
namespace {

bool IsNegative(Datum datum, DataType type) {
  return IsFloat(type) ? DoubleOf(datum) < 0 : type != DataType::kUint64 && datum < 0;
}

}  // namespace

bool Holds(DataType integer_type, Datum datum, DataType type) {
  const double largest = IsExact(type) ? 0x1p53 - 1 : kMaxExactInteger;
  if (IsFloat(type) && !(std::fabs(DoubleOf(datum)) <= largest)) return false;
  const Datum integer = CastDatum(datum, type, integer_type);
  if (IsFloat(type)) {
    return DoubleOf(CastDatum(integer, integer_type, DataType::kFloat64)) == DoubleOf(datum);
  }
  return integer == datum && IsNegative(integer, integer_type) == IsNegative(datum, type);
}

void AppendNumber(Datum datum, DataType type, std::string& text) {
  char digits[32];
  const auto append = [&](auto number) {
    text.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  };
  if (IsFloat(type)) {
    IsExact(type) ? append(DoubleOf(datum)) : append(static_cast<float>(DoubleOf(datum)));
  } else {
    type == DataType::kUint64 ? append(static_cast<uint64_t>(datum)) : append(datum);
  }
}

absl::StatusOr<Array> Convert(const Array& array, DataType type) {
  if (array.type == type) return array;
  if (type == DataType::kFloat32) {
    return OwningArray(type, array.shape, Floats({array.type, array.shape, array.bytes}));
  }
  const size_t from_size = ByteSize(array.type);
  const size_t size = ByteSize(type);
  std::vector<std::byte> bytes(array.bytes.size() / from_size * size);
  for (size_t i = 0; i < bytes.size() / size; ++i) {
    const Datum datum = ReadDatum(array.type, &array.bytes[i * from_size]);
    if (!IsFloat(type) && !Holds(type, datum, array.type)) {
      std::string text = absl::StrCat("element ", i, " is ");
      AppendNumber(datum, array.type, text);
      return absl::InvalidArgumentError(
          absl::StrCat(text, ", which does not fit the model's ", std::string(TypeName(type))));
    }
    WriteDatum(CastDatum(datum, array.type, type), type, &bytes[i * size]);
  }
  return OwningArray(type, array.shape, std::move(bytes));
}

Array AsSamples(const Array& array) {
  if (array.type == DataType::kFloat32) return array;
  std::vector<float> values = Floats({array.type, array.shape, array.bytes});
  if (array.type == DataType::kInt16) {
    for (float& value : values) value /= 32768;
  }
  return OwningArray(DataType::kFloat32, array.shape, std::move(values));
}

std::vector<float> Floats(const TensorView& tensor) {
  std::vector<float> values(tensor.bytes.size() / ByteSize(tensor.type));
  ToFloats(tensor.type, tensor.bytes.data(), values);
  return values;
}

std::vector<float> Words(const TensorView& tensor) {
  std::vector<float> words(tensor.bytes.size() / ByteSize(tensor.type) *
                           WordsPerElement(tensor.type));
  ToWords(tensor.type, tensor.bytes.data(), words);
  return words;
}

Array ArrayOfWords(DataType type, Shape shape, std::vector<float> words) {
  if (type == DataType::kFloat32) return OwningArray(type, std::move(shape), std::move(words));
  std::vector<std::byte> bytes(words.size() / WordsPerElement(type) * ByteSize(type));
  FromWords(words, type, bytes.data());
  return OwningArray(type, std::move(shape), std::move(bytes));
}

std::vector<float> SwapLeadingAxes(std::vector<float> values, int64_t first, int64_t second) {
  if (first <= 1 || second <= 1) return values;
  const int64_t rest = std::ssize(values) / (first * second);
  std::vector<float> swapped(values.size());
  for (int64_t i = 0; i < first; ++i) {
    for (int64_t j = 0; j < second; ++j) {
      std::copy_n(values.data() + (i * second + j) * rest, rest,
                  swapped.data() + (j * first + i) * rest);
    }
  }
  return swapped;
}

}  // namespace runnel
