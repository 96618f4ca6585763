// Makes events of a table's rows.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cli/inputs/row_layout.h"
#include "formats/table.h"
#include "pipeline/keys/events.h"

namespace runnel {

// An event is one row; or, for an input that takes several at once, that many rows of one key.
class TableEvents {
 public:
  // `table` and `input` must outlive it. With no offsets, fails if a key's time goes back.
  static absl::StatusOr<TableEvents> Of(const LabelledTable& table, std::string path,
                                        const TensorInfo& input, std::optional<int> row_axis);

  // The next batch, which lasts until the one after. It has no keys at the end.
  absl::StatusOr<Events> Next();
  // For each event of that batch, its last row.
  const std::vector<size_t>& rows() const { return rows_; }
  // Known at the end.
  int64_t rows_left_out() const;
  // Puts the file and the row's line in front of an error's message.
  absl::Status About(size_t row, const absl::Status& error) const;

 private:
  TableEvents(const LabelledTable& table, std::string path, const TensorInfo& input)
      : table_(table), path_(std::move(path)), input_(input) {}

  absl::Status CheckTimes() const;
  absl::Status ReadOffsets();
  std::vector<float> WordsOfRow(size_t row) const;

  const LabelledTable& table_;
  std::string path_;
  const TensorInfo& input_;
  RowLayout layout_;
  // In a type that the engine holds.
  Array values_;
  // For each row, or none.
  std::vector<int64_t> all_offsets_;
  size_t next_row_ = 0;
  // The words of the rows that wait for the rest of their chunk.
  std::unordered_map<std::string_view, std::vector<float>> waiting_;

  std::vector<size_t> rows_;
  std::vector<std::string_view> keys_;
  std::vector<int64_t> offsets_;
  Array chunks_;
  InputBlock block_;
};

}  // namespace runnel
