// Splits delimited text into records and cells, as RFC 4180 does, with any line ends.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <vector>

namespace runnel {

struct Record {
  // Counted from 1.
  int64_t line = 0;
  // Views of the text, less outer spaces and quotes. Empty cells at the end are left out.
  std::vector<absl::string_view> cells;
  // Counting the empty ones at the end.
  size_t width = 0;
  // Among the empty records just above this one: the line of the first, and of the first that has
  // several cells. Zero if there is none.
  int64_t empty_above = 0;
  int64_t empty_cells_above = 0;
};

class RecordReader {
 public:
  // A `separator` of ' ' stands for any run of spaces.
  RecordReader(absl::string_view text, char separator) : text_(text), separator_(separator) {}

  // Skips empty records. Returns false at the end of the text.
  bool Next(Record& record);
  char separator() const { return separator_; }

 private:
  absl::string_view NextCell();

  absl::string_view text_;
  char separator_;
  int64_t line_ = 1;
};

// The first of tab, semicolon, comma and space that splits most of the leading records.
char GuessSeparator(absl::string_view text);

}  // namespace runnel
