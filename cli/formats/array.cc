#include "cli/formats/array.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

namespace runnel {
namespace {

bool Holds(DataType integer_type, float value) {
  if (value != std::trunc(value) || std::fabs(value) > kMaxExactInteger) return false;
  if (integer_type == DataType::kBool) return value == 0 || value == 1;
  const double count = std::ldexp(1.0, 8 * static_cast<int>(ByteSize(integer_type)));
  const bool is_unsigned = TypeName(integer_type).starts_with('u');
  return is_unsigned ? value >= 0 && value < count : value >= -count / 2 && value < count / 2;
}

}  // namespace

absl::StatusOr<Array> Convert(const Array& array, DataType type) {
  if (array.type == type) return array;
  std::vector<float> values = Floats({array.type, array.shape, array.bytes});
  if (type == DataType::kFloat32) return OwningArray(type, array.shape, std::move(values));
  if (!IsFloat(type)) {
    const auto stray = std::find_if_not(values.begin(), values.end(),
                                        [type](float value) { return Holds(type, value); });
    if (stray != values.end()) {
      return absl::InvalidArgumentError(absl::StrCat("element ", stray - values.begin(), " is ",
                                                     *stray, ", which does not fit the model's ",
                                                     std::string(TypeName(type))));
    }
  }
  std::vector<std::byte> bytes(values.size() * ByteSize(type));
  FromFloats(values, type, bytes.data());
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
