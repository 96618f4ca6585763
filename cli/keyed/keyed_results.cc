#include "cli/keyed/keyed_results.h"

#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>
#include <set>

#include "cli/outputs/output_files.h"
#include "cli/outputs/text.h"
#include "formats/json.h"
#include "formats/json_array.h"

namespace runnel {

absl::StatusOr<KeyedResults> KeyedResults::Open(const ServedModel& model,
                                                const LabelledTable& table,
                                                const std::string& folder) {
  KeyedResults results(model, table);
  if (folder.empty()) return results;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make the folder " + folder);
  std::set<std::string> stems;
  for (const TensorSpec& output : model.info().outputs) {
    const std::string stem = FileStem(output.name);
    if (!stems.insert(stem).second) {
      return absl::InvalidArgumentError(absl::StrCat("two outputs would share the file name ", stem,
                                                     "; choose one with --output"));
    }
    auto file = NewFile::Create(absl::StrCat(folder, "/", stem, ".csv"));
    if (!file.ok()) return file.status();
    results.sheets_.push_back({stem, *std::move(file)});
  }
  return results;
}

absl::Status KeyedResults::Write(std::span<const size_t> rows, const EventResults& results) {
  size_t event = 0;
  std::vector<TensorView> outputs;
  for (const OutputBlock& block : results.blocks) {
    for (int64_t place = 0; place < block.events; ++place, ++event) {
      while (!WasApplied(results.outcomes[event])) ++event;
      // One row completes a framed input's window, or none.
      if (block.count == 0) continue;
      outputs.clear();
      for (const Tensor& output : block.outputs) {
        const size_t each = output.bytes.size() / block.events;
        outputs.push_back({output.type, std::span(output.shape).subspan(model_.framed() ? 1 : 0),
                           std::span(output.bytes).subspan(place * each, each)});
      }
      if (sheets_.empty()) Print(rows[event], outputs);
      for (size_t i = 0; i < sheets_.size(); ++i) AddRow(rows[event], outputs[i], sheets_[i]);
    }
  }
  for (Sheet& sheet : sheets_) {
    if (absl::Status status = sheet.file->WriteAt(sheet.written, sheet.text); !status.ok()) {
      return status;
    }
    sheet.written += std::ssize(sheet.text);
    sheet.text.clear();
  }
  return absl::OkStatus();
}

void KeyedResults::AddRow(size_t row, const TensorView& output, Sheet& sheet) const {
  std::string& text = sheet.text;
  if (sheet.written == 0 && text.empty()) {
    for (const auto& label : table_.labels) text += CsvCell(label.name) + ',';
    text.pop_back();
    AppendColumnNames(sheet.stem, ElementCount(output.shape), text);
    text += '\n';
  }
  for (const auto& label : table_.labels) text += CsvCell(label.cells[row]) + ',';
  text.pop_back();
  AppendCells(Words(output), output.type, text);
  text += '\n';
}

void KeyedResults::Print(size_t row, std::span<const TensorView> outputs) const {
  std::string line = "{";
  for (const auto& label : table_.labels) {
    absl::StrAppend(&line, JsonText(label.name), ":", JsonText(std::string(label.cells[row])), ",");
  }
  line += "\"outputs\":{";
  for (size_t i = 0; i < outputs.size(); ++i) {
    absl::StrAppend(&line, i > 0 ? "," : "", JsonText(model_.info().outputs[i].name), ":");
    AppendJsonArray(outputs[i], line);
  }
  std::cout << line << "}}\n";
}

absl::Status KeyedResults::Finish() {
  absl::Status status;
  for (const Sheet& sheet : sheets_) status.Update(sheet.file->Commit());
  if (!std::cout.flush()) status.Update(absl::UnavailableError("cannot write the results"));
  return status;
}

}  // namespace runnel
