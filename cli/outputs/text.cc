#include "cli/outputs/text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <cmath>

#include "cli/formats/array.h"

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

std::string CsvCell(std::string_view text) {
  const bool plain = text.find_first_of(",\"\r\n") == std::string::npos && !text.starts_with(' ') &&
                     !text.ends_with(' ');
  if (plain) return std::string(text);
  return absl::StrCat("\"", absl::StrReplaceAll(std::string(text), {{"\"", "\"\""}}), "\"");
}

void AppendColumnNames(const std::string& stem, size_t columns, std::string& text) {
  for (size_t column = 0; column < columns; ++column) {
    absl::StrAppend(&text, ",", stem, columns > 1 ? absl::StrCat("_", column) : "");
  }
}

void AppendCells(std::span<const float> words, DataType type, std::string& text) {
  const DataType held = HeldAs(type);
  for (size_t at = 0; at < words.size(); at += WordsPerElement(type)) {
    AppendNumber(CastDatum(ReadDatum(held, &words[at]), held, type), type, text += ',');
  }
}

void AppendJsonArray(const TensorView& tensor, std::string& text) {
  AppendNested(tensor.bytes.data(), tensor.type, tensor.shape, text);
}

}  // namespace runnel
