// Writes one output as a table: a row for each result, or for each step of its time axis.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <mutex>

#include "cli/outputs/elements.h"
#include "cli/outputs/sink.h"
#include "cli/outputs/text.h"
#include "formats/file.h"

namespace runnel {
namespace {

class CsvSink : public Sink {
 public:
  CsvSink(OutputFile output, int64_t streams, double row_seconds)
      : output_(std::move(output)),
        row_seconds_(row_seconds),
        file_(NewFile::Create(output_.path)),
        rows_(streams) {}

  absl::Status Write(const ChunkResult& result) override {
    if (!file_.ok()) return file_.status();
    const TensorView& tensor = result.outputs[output_.index];
    const std::optional<int> axis = output_.info.time_axis;
    const std::vector<float> words = axis ? StepsAlong(tensor, *axis) : Words(tensor);
    if (words.empty()) return absl::OkStatus();
    const size_t row_words = words.size() / (axis ? tensor.shape[*axis] : 1);
    const size_t each = WordsPerElement(tensor.type);

    const std::lock_guard lock(mutex_);
    if (offset_ == 0 && text_.empty()) AppendNames(row_words / each);
    for (size_t start = 0; start < words.size(); start += row_words) {
      if (rows_.size() > 1) absl::StrAppend(&text_, result.stream, ",");
      const int64_t row = rows_[result.stream]++;
      if (row_seconds_ == 0) {
        absl::StrAppend(&text_, row);
      } else {
        absl::StrAppendFormat(&text_, "%.12g", static_cast<double>(row) * row_seconds_);
      }
      AppendCells(std::span(words).subspan(start, row_words), tensor.type, text_);
      text_ += '\n';
    }
    return text_.size() < kBufferBytes ? absl::OkStatus() : Drain();
  }

  absl::Status Finish() override {
    const absl::Status status = Drain();
    return status.ok() ? (*file_)->Commit() : status;
  }

 private:
  static constexpr size_t kBufferBytes = size_t{64} << 10;

  void AppendNames(size_t columns) {
    text_ = rows_.size() > 1 ? "stream," : "";
    text_ += row_seconds_ != 0 ? "time" : output_.info.time_axis ? "step" : "chunk";
    AppendColumnNames(output_.stem, columns, text_);
    text_ += '\n';
  }

  absl::Status Drain() {
    absl::Status status = (*file_)->WriteAt(offset_, text_);
    offset_ += std::ssize(text_);
    text_.clear();
    return status;
  }

  const OutputFile output_;
  const double row_seconds_;
  const absl::StatusOr<std::unique_ptr<NewFile>> file_;
  std::mutex mutex_;
  // Written so far, for each stream.
  std::vector<int64_t> rows_;
  std::string text_;
  int64_t offset_ = 0;
};

}  // namespace

std::unique_ptr<Sink> NewCsvSink(OutputFile file, int64_t streams, double row_seconds) {
  return std::make_unique<CsvSink>(std::move(file), streams, row_seconds);
}

}  // namespace runnel
