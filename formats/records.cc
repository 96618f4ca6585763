#include "formats/records.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

namespace runnel {

absl::string_view RecordReader::NextCell() {
  while (absl::ConsumePrefix(&text_, " ")) {
  }
  const bool opens_with_quote = absl::StartsWith(text_, "\"");
  bool quoted = false;
  size_t end = 0;
  for (; end < text_.size(); ++end) {
    const char c = text_[end];
    if (c == '"' && opens_with_quote) quoted = !quoted;
    if (!quoted && (c == separator_ || c == '\n' || c == '\r')) break;
    if (c == '\n') ++line_;
  }
  absl::string_view cell = absl::StripAsciiWhitespace(text_.substr(0, end));
  text_.remove_prefix(end);
  if (opens_with_quote && cell.size() >= 2 && cell.back() == '"') {
    cell = absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
  }
  return cell;
}

bool RecordReader::Next(Record& record) {
  record.cells.clear();
  record.empty_above = record.empty_cells_above = 0;
  while (!text_.empty()) {
    record.line = line_;
    do {
      record.cells.push_back(NextCell());
    } while (absl::ConsumePrefix(&text_, {&separator_, 1}));
    // Python's csv module on Windows doubles the carriage return.
    if (!absl::ConsumePrefix(&text_, "\r\r\n")) {
      absl::ConsumePrefix(&text_, "\r");
      absl::ConsumePrefix(&text_, "\n");
    }
    ++line_;
    record.width = record.cells.size();
    while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    if (!record.cells.empty()) break;
    if (record.empty_above == 0) record.empty_above = record.line;
    if (record.empty_cells_above == 0 && record.width > 1) record.empty_cells_above = record.line;
  }
  return !record.cells.empty();
}

char GuessSeparator(absl::string_view text) {
  constexpr int kSample = 200;
  for (const char separator : {'\t', ';', ',', ' '}) {
    RecordReader reader(text, separator);
    int records = 0;
    int split = 0;
    for (Record record; records < kSample && reader.Next(record); ++records) {
      if (record.cells.size() > 1) ++split;
    }
    // A column of numbers under a title or a name with spaces is still one column.
    if (2 * split > records) return separator;
  }
  return ',';
}

}  // namespace runnel
