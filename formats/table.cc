#include "formats/table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "formats/advice.h"
#include "formats/file.h"
#include "formats/records.h"
#include "formats/unread_format.h"

namespace runnel {
namespace {

template <class... Parts>
absl::Status ErrorAt(int64_t line, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line, parts...));
}

std::string Quoted(absl::string_view cell) {
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(cell.substr(0, 40)), "'");
}

// With a decimal point or comma.
std::optional<double> Number(absl::string_view cell) {
  double value = 0;
  if (absl::SimpleAtod(cell, &value)) return value;
  if (absl::SimpleAtod(absl::StrReplaceAll(cell, {{",", "."}}), &value)) return value;
  return std::nullopt;
}

bool HasNumber(const Record& record) {
  return std::any_of(record.cells.begin(), record.cells.end(),
                     [](absl::string_view cell) { return Number(cell).has_value(); });
}

// What R, pandas, databases, spreadsheets and people write for a reading that is missing.
bool MarksMissing(absl::string_view cell) {
  constexpr std::array kMarks = {"",    "na",   "n/a",     "n.a.", "<na>", "nat", "null", "\\n",
                                 "nil", "none", "missing", "-",    "--",   "---", "?",    "."};
  const bool spreadsheet_error =
      absl::StartsWith(cell, "#") &&
      (absl::EndsWith(cell, "!") || absl::EndsWith(cell, "?") || cell == "#N/A");
  const bool is_sodium = cell == "Na";
  return spreadsheet_error ||
         (!is_sodium && std::ranges::count(kMarks, absl::AsciiStrToLower(cell)) > 0);
}

// Whether a `record` with no number is data all the same, going by the `numbers` below it: it has
// only marks where they have numbers, or a time stamp where they have one.
bool IsRowOfMissing(const Record& record, const Record& numbers) {
  if (record.width < numbers.cells.size()) return false;
  const auto is_stamp = [](absl::string_view cell) {
    return !cell.empty() && absl::ascii_isdigit(cell[0]);
  };
  bool only_marks = true;
  for (size_t i = 0; i < std::min(record.cells.size(), numbers.cells.size()); ++i) {
    if (Number(numbers.cells[i])) {
      only_marks = only_marks && MarksMissing(record.cells[i]);
    } else if (is_stamp(numbers.cells[i]) && is_stamp(record.cells[i])) {
      return true;
    }
  }
  return only_marks;
}

// A comma in a number is a decimal one only if the file has no decimal point, and one of its commas
// cannot be a thousands mark.
class DecimalMarks {
 public:
  void Note(absl::string_view cell, int64_t line) {
    has_point_ = has_point_ || absl::StrContains(cell, '.');
    const size_t comma = cell.find(',');
    if (comma == absl::string_view::npos) return;
    if (first_comma_.empty()) std::tie(first_comma_, line_) = std::tie(cell, line);
    has_decimal_comma_ = has_decimal_comma_ || cell.size() - comma != 4 ||
                         absl::StartsWith(absl::StripPrefix(cell, "-"), "0");
  }

  absl::Status Check() const {
    if (first_comma_.empty() || (has_decimal_comma_ && !has_point_)) return absl::OkStatus();
    return ErrorAt(line_, ": the comma in ", Quoted(first_comma_),
                   " could mark decimals or thousands; save numbers as in 1234.5");
  }

 private:
  bool has_point_ = false;
  bool has_decimal_comma_ = false;
  absl::string_view first_comma_;
  int64_t line_ = 0;
};

struct Layout {
  // The records above the numbers: titles, names, units.
  std::vector<Record> heading;
  size_t width = 0;
};

// Leaves `reader` at the first row of numbers.
Layout ConsumeHeading(RecordReader& reader) {
  constexpr size_t kSample = 200;
  std::vector<Record> sample;
  std::map<size_t, int> widths;
  RecordReader ahead = reader;
  for (Record record; sample.size() < kSample && ahead.Next(record);) {
    if (HasNumber(record)) ++widths[record.cells.size()];
    sample.push_back(record);
  }
  Layout layout;
  for (int most = 0; const auto& [width, count] : widths) {
    if (count >= most) std::tie(layout.width, most) = std::tie(width, count);
  }
  // The heading ends at its last line with no number, so that no damaged row passes for a title.
  auto end = std::find_if(sample.begin(), sample.end(), [&](const Record& record) {
    return record.cells.size() == layout.width && HasNumber(record);
  });
  if (const auto numbers = end; numbers != sample.end()) {
    while (end != sample.begin() && (HasNumber(end[-1]) || IsRowOfMissing(end[-1], *numbers)))
      --end;
  }
  layout.heading.resize(end - sample.begin());
  for (Record& record : layout.heading) reader.Next(record);
  // A named column with no values is still a column.
  if (!layout.heading.empty() && reader.separator() != ' ') {
    layout.width = std::max(layout.width, layout.heading.back().cells.size());
  }
  return layout;
}

absl::StatusOr<size_t> FindColumn(const Layout& layout, const std::string& name) {
  const auto matches = [&](absl::string_view cell) { return absl::EqualsIgnoreCase(cell, name); };
  for (auto row = layout.heading.rbegin(); row != layout.heading.rend(); ++row) {
    const auto found = std::find_if(row->cells.begin(), row->cells.end(), matches);
    if (found == row->cells.end()) continue;
    if (std::any_of(found + 1, row->cells.end(), matches)) {
      return ErrorAt(row->line, " names two columns ", Quoted(name), "; pick one by its number");
    }
    return found - row->cells.begin();
  }
  if (size_t number = 0; absl::SimpleAtoi(name, &number) && number >= 1 && number <= layout.width) {
    return number - 1;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no column ", Quoted(name), " among its ", layout.width,
      layout.heading.empty() ? ", which have no names"
                             : ": " + absl::StrJoin(layout.heading.back().cells, ", ")));
}

absl::StatusOr<std::vector<size_t>> PickColumns(const Layout& layout,
                                                const std::vector<std::string>& names) {
  std::vector<size_t> picked(names.empty() ? layout.width : 0);
  std::iota(picked.begin(), picked.end(), 0);
  for (const std::string& name : names) {
    const absl::StatusOr<size_t> column = FindColumn(layout, name);
    if (!column.ok()) return column.status();
    picked.push_back(*column);
  }
  return picked;
}

// As pandas names the columns of a plain array.
bool CountsFromZero(const Record& record) {
  size_t next = 0;
  for (const absl::string_view cell : record.cells) {
    if (!cell.empty() && cell != std::to_string(next++)) return false;
  }
  return next >= 3;
}

bool IsTotal(absl::string_view cell) {
  cell = absl::StripSuffix(cell, ":");
  return absl::EndsWithIgnoreCase(cell, "total") || absl::EqualsIgnoreCase(cell, "totals") ||
         absl::EqualsIgnoreCase(cell, "sum");
}

// Keeps integers as they are for as long as there is nothing else, since float64 would round an id.
class Cells {
 public:
  void Add(absl::string_view cell, double value) {
    int64_t integer = 0;
    if (!IsFloat(type_) && !absl::SimpleAtoi(cell, &integer)) {
      type_ = DataType::kFloat64;
      for (Datum& datum : data_) datum = CastDatum(datum, DataType::kInt64, type_);
    }
    data_.push_back(IsFloat(type_) ? DatumOf(value) : integer);
  }

  bool empty() const { return data_.empty(); }
  Array AsArray(Shape shape) && { return OwningArray(type_, std::move(shape), std::move(data_)); }

 private:
  DataType type_ = DataType::kInt64;
  std::vector<Datum> data_;
};

absl::Status AppendRow(const Record& record, const std::vector<size_t>& columns,
                       DecimalMarks& marks, Cells& values) {
  for (const size_t column : columns) {
    const absl::string_view cell = column < record.cells.size() ? record.cells[column] : "";
    const std::optional<double> value = Number(cell);
    if (!value || !std::isfinite(static_cast<float>(*value))) {
      return ErrorAt(record.line, ", column ", column + 1, ": expected a finite number, but found ",
                     cell.empty() ? "nothing" : Quoted(cell),
                     "; correct it, or pick other columns with ", Mention(setting::kColumns));
    }
    marks.Note(cell, record.line);
    values.Add(cell, *value);
  }
  return absl::OkStatus();
}

bool NamesTime(absl::string_view cell) {
  constexpr std::array kNames = {"time", "timestamp", "time_stamp", "ts",        "t",
                                 "date", "datetime",  "date_time",  "event_time"};
  return std::ranges::count(kNames, absl::AsciiStrToLower(cell)) > 0;
}

// Adds the labels to `table`, with no cells, and returns their columns. `data` are the user's
// choice.
absl::StatusOr<std::vector<size_t>> PickLabels(const Layout& layout, const LabelColumns& given,
                                               const std::vector<size_t>& data,
                                               LabelledTable& table) {
  std::vector<size_t> picked;
  if (given.key.empty()) return picked;
  const auto names =
      std::ranges::find_if(layout.heading.rbegin(), layout.heading.rend(), [&](auto& row) {
        return std::ranges::any_of(
            row.cells, [&](auto cell) { return absl::EqualsIgnoreCase(cell, given.key); });
      });
  const std::vector<absl::string_view> cells = names != layout.heading.rend() ? names->cells
                                               : layout.heading.empty()
                                                   ? std::vector<absl::string_view>()
                                                   : layout.heading.back().cells;
  const auto add = [&](size_t column, const char* otherwise) {
    const size_t place = std::ranges::find(picked, column) - picked.begin();
    if (place < picked.size()) return place;
    picked.push_back(column);
    const bool is_named = column < cells.size() && !cells[column].empty();
    table.labels.push_back({is_named ? std::string(cells[column]) : otherwise});
    return place;
  };
  for (const auto& [name, role] :
       {std::pair{&given.key, "key"}, {&given.time, "time"}, {&given.offset, "offset"}}) {
    if (name->empty()) continue;
    const absl::StatusOr<size_t> column = FindColumn(layout, *name);
    if (!column.ok()) return column.status();
    const size_t place = add(*column, role);
    if (name == &given.offset) table.offsets = place;
  }
  for (size_t column = 0; column < cells.size() && given.time.empty(); ++column) {
    if (NamesTime(cells[column]) && std::ranges::count(data, column) == 0) add(column, "time");
  }
  return picked;
}

void AppendLabels(const Record& record, const std::vector<size_t>& columns, LabelledTable& table) {
  if (!columns.empty()) table.lines.push_back(record.line);
  for (size_t i = 0; i < columns.size(); ++i) {
    const absl::string_view cell = columns[i] < record.cells.size() ? record.cells[columns[i]] : "";
    table.labels[i].cells.Add(absl::StrReplaceAll(cell, {{"\"\"", "\""}}));
  }
}

absl::StatusOr<LabelledTable> ParseLabelledTable(std::string_view contents,
                                                 const std::vector<std::string>& columns,
                                                 const LabelColumns& label_columns) {
  const absl::string_view text =
      absl::StripPrefix({contents.data(), contents.size()}, "\xEF\xBB\xBF");
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("it is UTF-16, or not text; save it as CSV in UTF-8");
  }
  RecordReader reader(text, GuessSeparator(text));
  const Layout layout = ConsumeHeading(reader);
  absl::StatusOr<std::vector<size_t>> picked = PickColumns(layout, columns);
  if (!picked.ok()) return picked.status();
  LabelledTable table;
  const auto labels =
      PickLabels(layout, label_columns, columns.empty() ? std::vector<size_t>() : *picked, table);
  if (!labels.ok()) return labels.status();
  if (columns.empty()) {
    for (const size_t label : *labels) std::erase(*picked, label);
  }

  Cells values;
  DecimalMarks marks;
  int64_t rows = 0;
  for (Record record; reader.Next(record); ++rows) {
    if (rows == 0 && layout.heading.empty() && CountsFromZero(record)) {
      return ErrorAt(record.line, " could be data or column numbers; put a line of names on top");
    }
    // A blank line is only a gap, unless a row of empty cells would look the same.
    if (const int64_t line = layout.width == 1 ? record.empty_above : record.empty_cells_above) {
      return ErrorAt(line,
                     " has only empty cells; fill them in, or remove the line if it is no step");
    }
    if (record.cells.size() > layout.width) {
      return ErrorAt(record.line, " has ", record.cells.size(), " cells; expected ", layout.width);
    }
    if (IsTotal(record.cells[0])) return ErrorAt(record.line, " holds totals; remove it");
    if (absl::Status status = AppendRow(record, *picked, marks, values); !status.ok()) {
      return status;
    }
    AppendLabels(record, *labels, table);
  }
  if (values.empty()) return absl::InvalidArgumentError("it has no rows of numbers");
  if (absl::Status status = marks.Check(); !status.ok()) return status;
  table.values = std::move(values).AsArray({rows, std::ssize(*picked)});
  return table;
}

}  // namespace

absl::StatusOr<Array> ParseTable(std::string_view text, const std::vector<std::string>& columns) {
  const absl::StatusOr<LabelledTable> table = ParseLabelledTable(text, columns, {});
  if (!table.ok()) return table.status();
  return table->values;
}

absl::StatusOr<LabelledTable> ReadLabelledTable(const std::string& path,
                                                const std::vector<std::string>& columns,
                                                const LabelColumns& labels) {
  if (absl::Status status = RefuseUnreadFormat(path); !status.ok()) return status;
  const absl::StatusOr<Array> file = MapFile(path);
  if (!file.ok()) return file.status();
  absl::StatusOr<LabelledTable> table = ParseLabelledTable(AsText(file->bytes), columns, labels);
  if (!table.ok()) return About(path, table.status());
  return table;
}

absl::StatusOr<Array> ReadTable(const std::string& path, const std::vector<std::string>& columns) {
  const absl::StatusOr<LabelledTable> table = ReadLabelledTable(path, columns, {});
  if (!table.ok()) return table.status();
  return table->values;
}

}  // namespace runnel
