#include "formats/json_array.h"

#include <cmath>

#include "formats/array.h"

namespace runnel {
namespace {

// Returns the end of the values that it took.
const std::byte* AppendNested(const std::byte* values, DataType type,
                              std::span<const int64_t> shape, std::string& line) {
  if (shape.empty()) {
    const Datum datum = ReadDatum(type, values);
    if (!IsFloat(type) || std::isfinite(DoubleOf(datum))) {
      AppendNumber(datum, type, line);
    } else {
      line += "null";
    }
    return values + ByteSize(type);
  }
  line += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) line += ',';
    values = AppendNested(values, type, shape.subspan(1), line);
  }
  line += ']';
  return values;
}

}  // namespace

void AppendJsonArray(const TensorView& tensor, std::string& text) {
  AppendNested(tensor.bytes.data(), tensor.type, tensor.shape, text);
}

}  // namespace runnel
