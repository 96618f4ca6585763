#include "cli/keyed/table_events.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <utility>

#include "formats/file.h"
#include "pipeline/inputs.h"

namespace runnel {
namespace {

constexpr size_t kEventsInBatch = 16'384;
constexpr size_t kWordsInBatch = size_t{1} << 22;

// In any one unit. Unset for a form whose order is in doubt, such as 1/2/2027.
std::optional<double> MomentOf(std::string_view cell) {
  const std::string text(cell);
  if (double number = 0; absl::SimpleAtod(text, &number)) return number;
  for (const char* form : {"%E4Y-%m-%d %H:%M:%E*S", "%E4Y-%m-%dT%H:%M:%E*S%Ez",
                           "%E4Y-%m-%dT%H:%M:%E*S", "%E4Y-%m-%d %H:%M:%E*S%Ez", "%E4Y-%m-%d"}) {
    absl::Time time;
    if (absl::ParseTime(form, text, &time, nullptr)) return absl::ToUnixMicros(time);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<TableEvents> TableEvents::Of(const LabelledTable& table, std::string path,
                                            const TensorInfo& input, std::optional<int> row_axis) {
  TableEvents events(table, std::move(path), input);
  const int64_t columns = table.values.shape[1];
  absl::StatusOr<RowLayout> layout = LayOutRows(input, columns, /*free_rows=*/1, row_axis);
  if (!layout.ok()) return runnel::About(events.path_, layout.status());
  if (input.window != 0) layout->shape[0] = 1;
  if (layout->rows() == kAnySize) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model needs '", input.name, "' whole; with --key, cut it with --shape"));
  }
  events.layout_ = *std::move(layout);
  absl::StatusOr<Array> values =
      Convert(table.values, input.window != 0 ? DataType::kFloat32 : HeldAs(input.type));
  if (!values.ok()) return runnel::About(events.path_, values.status());
  events.values_ = *std::move(values);
  absl::Status status = table.offsets ? events.ReadOffsets() : events.CheckTimes();
  if (!status.ok()) return status;
  return events;
}

absl::Status TableEvents::About(size_t row, const absl::Status& error) const {
  return runnel::About(absl::StrCat(path_, ", line ", table_.lines[row]), error);
}

absl::Status TableEvents::CheckTimes() const {
  // A date and a time of day in two columns are not compared.
  if (table_.labels.size() != 2) return absl::OkStatus();
  std::unordered_map<std::string_view, double> latest;
  for (size_t row = 0; row < table_.lines.size(); ++row) {
    const std::optional<double> moment = MomentOf(table_.labels[1].cells[row]);
    if (!moment) return absl::OkStatus();
    double& last = latest.try_emplace(table_.key(row), *moment).first->second;
    if (std::exchange(last, *moment) <= *moment) continue;
    return About(row, absl::InvalidArgumentError(
                          absl::StrCat("the time of key ", Quoted(table_.key(row)),
                                       " goes back; sort the rows by ", table_.labels[1].name)));
  }
  return absl::OkStatus();
}

absl::Status TableEvents::ReadOffsets() {
  const TextList& cells = table_.labels[*table_.offsets].cells;
  all_offsets_.resize(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    if (absl::SimpleAtoi(std::string(cells[row]), &all_offsets_[row])) continue;
    return About(row,
                 absl::InvalidArgumentError("expected a whole number as its offset, but found " +
                                            Quoted(cells[row])));
  }
  return absl::OkStatus();
}

std::vector<float> TableEvents::WordsOfRow(size_t row) const {
  const size_t bytes = values_.shape[1] * ByteSize(values_.type);
  return Words({values_.type, {}, values_.bytes.subspan(row * bytes, bytes)});
}

absl::StatusOr<Events> TableEvents::Next() {
  rows_.clear();
  keys_.clear();
  offsets_.clear();
  const int64_t outer = ElementCount(std::span(layout_.shape).first(layout_.axis));
  std::vector<float> words;
  while (next_row_ < table_.lines.size() && rows_.size() < kEventsInBatch &&
         words.size() < kWordsInBatch) {
    const size_t row = next_row_++;
    std::vector<float> chunk = WordsOfRow(row);
    if (layout_.rows() > 1) {
      std::vector<float>& waiting = waiting_[table_.key(row)];
      waiting.insert(waiting.end(), chunk.begin(), chunk.end());
      if (waiting.size() < chunk.size() * layout_.rows()) continue;
      chunk = SwapLeadingAxes(std::exchange(waiting, {}), layout_.rows(), outer);
    }
    words.insert(words.end(), chunk.begin(), chunk.end());
    rows_.push_back(row);
    keys_.push_back(table_.key(row));
    if (!all_offsets_.empty()) offsets_.push_back(all_offsets_[row]);
  }
  if (rows_.empty()) return Events{};
  const int64_t count = std::ssize(rows_);
  absl::StatusOr<Array> chunks =
      Convert(ArrayOfWords(values_.type, {count, ElementCount(layout_.shape)}, std::move(words)),
              input_.window != 0 ? DataType::kFloat32 : input_.type);
  if (!chunks.ok()) return runnel::About(path_, chunks.status());
  chunks_ = *std::move(chunks);
  block_ = {count, {{input_.name, {chunks_.type, layout_.shape, chunks_.bytes}}}};
  return Events{.keys = keys_, .offsets = offsets_, .blocks = {&block_, 1}};
}

int64_t TableEvents::rows_left_out() const {
  int64_t words = 0;
  for (const auto& [key, waiting] : waiting_) words += std::ssize(waiting);
  return words / (values_.shape[1] * WordsPerElement(values_.type));
}

}  // namespace runnel
