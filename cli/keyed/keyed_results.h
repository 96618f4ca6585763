// Writes the results of a table's events, each with its row's key and time.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/file.h"
#include "formats/table.h"
#include "pipeline/keys/events.h"
#include "pipeline/served_model.h"

namespace runnel {

class KeyedResults {
 public:
  // To a CSV file for each output; or, with no `folder`, as JSON lines on standard output. The
  // model and the table must outlive it.
  static absl::StatusOr<KeyedResults> Open(const ServedModel& model, const LabelledTable& table,
                                           const std::string& folder);

  // `rows` has each event's.
  absl::Status Write(std::span<const size_t> rows, const EventResults& results);
  absl::Status Finish();

 private:
  struct Sheet {
    std::string stem;
    std::unique_ptr<NewFile> file;
    std::string text;
    int64_t written = 0;
  };

  KeyedResults(const ServedModel& model, const LabelledTable& table)
      : model_(model), table_(table) {}

  void AddRow(size_t row, const TensorView& output, Sheet& sheet) const;
  void Print(size_t row, std::span<const TensorView> outputs) const;

  const ServedModel& model_;
  const LabelledTable& table_;
  // For each output, or none.
  std::vector<Sheet> sheets_;
};

}  // namespace runnel
