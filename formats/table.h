// CSV and TSV files of numbers, as people and spreadsheets save them.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/array.h"
#include "pipeline/keys/text_list.h"

namespace runnel {

// Returns `[rows, columns]`, as int64 if every cell is one, and otherwise as float64. `columns`
// picks and orders them, each by its name in any letter case or by its number from 1; empty means
// all. Titles, names and units above the numbers are skipped. Whatever could be read in two ways is
// an error that names its line.
absl::StatusOr<Array> ParseTable(std::string_view text, const std::vector<std::string>& columns);
absl::StatusOr<Array> ReadTable(const std::string& path, const std::vector<std::string>& columns);

// Columns that say whose a row is, and when. Each is named as in `columns`, or is empty.
struct LabelColumns {
  std::string key;
  // If empty, those with names such as "time" and "date", unless `columns` has them.
  std::string time;
  std::string offset;
};

struct LabelledTable {
  struct Label {
    std::string name;
    // As they were written.
    TextList cells;
  };

  std::string_view key(size_t row) const { return labels.front().cells[row]; }

  Array values;
  // The key's column, and then the others.
  std::vector<Label> labels;
  // The place there of the offsets.
  std::optional<size_t> offsets;
  // Of each row.
  std::vector<int64_t> lines;
};

// As ReadTable, where empty `columns` mean all but the labels.
absl::StatusOr<LabelledTable> ReadLabelledTable(const std::string& path,
                                                const std::vector<std::string>& columns,
                                                const LabelColumns& labels);

}  // namespace runnel
