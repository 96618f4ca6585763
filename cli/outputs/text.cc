#include "cli/outputs/text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "formats/array.h"

namespace runnel {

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

}  // namespace runnel
