// CSV and TSV files of numbers, as people and spreadsheets save them.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "cli/formats/array.h"

namespace runnel {

// Returns `[rows, columns]`, as int64 if every cell is one, and otherwise as float64. `columns`
// picks and orders them, each by its name in any letter case or by its number from 1; empty means
// all. Titles, names and units above the numbers are skipped. Whatever could be read in two ways is
// an error that names its line.
absl::StatusOr<Array> ParseTable(std::string_view text, const std::vector<std::string>& columns);
absl::StatusOr<Array> ReadTable(const std::string& path, const std::vector<std::string>& columns);

}  // namespace runnel
