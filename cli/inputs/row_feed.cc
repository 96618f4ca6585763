// Tables and audio: one long run of rows, which the feed cuts into chunks.
#include <absl/strings/str_cat.h>

#include <functional>

#include "cli/inputs/feed.h"
#include "cli/inputs/row_layout.h"

namespace runnel {
namespace {

constexpr int kSamplesInAChunk = 512;
constexpr int64_t kMaxChunkValues = int64_t{1} << 28;

struct Rows {
  int64_t columns = 0;
  std::optional<int64_t> count;
  int sample_rate = 0;
  // float32, or an exact type.
  DataType type = DataType::kFloat32;
  // Returns the words of the next so many rows, or of fewer at the end.
  std::function<absl::StatusOr<std::vector<float>>(int64_t)> read;
};

class RowFeed : public Feed {
 public:
  RowFeed(Rows rows, RowLayout layout, const TensorInfo& input, bool pad)
      : rows_(std::move(rows)),
        layout_(std::move(layout)),
        type_(input.window != 0 ? DataType::kFloat32 : input.type),
        pad_(pad) {
    const int64_t size = layout_.rows();
    if (rows_.count) {
      facts_.chunks = (*rows_.count + (pad || layout_.elastic ? size - 1 : 0)) / size;
    }
    facts_.sample_rate = rows_.sample_rate;
    facts_.cuts_time = layout_.elastic && input.window == 0 && input.time_axis && size > 1;
  }

  absl::StatusOr<bool> Read(int64_t /*chunk*/, Slice& slice) override {
    absl::StatusOr<std::vector<float>> values = rows_.read(layout_.rows());
    if (!values.ok()) return values.status();
    if (values->empty()) return false;
    Shape shape = layout_.shape;
    const int64_t row_words = rows_.columns * WordsPerElement(rows_.type);
    int64_t rows = std::ssize(*values) / row_words;
    if (layout_.elastic) {
      shape[layout_.axis] = rows;
    } else if (rows < layout_.rows() && !pad_) {
      rows_left_out_ = rows;
      return false;
    } else {
      rows = layout_.rows();
      values->resize(rows * row_words);
    }
    const int64_t outer = ElementCount(std::span(shape).first(layout_.axis));
    absl::StatusOr<Array> chunk = Convert(
        ArrayOfWords(rows_.type, shape, SwapLeadingAxes(*std::move(values), rows, outer)), type_);
    if (!chunk.ok()) return chunk.status();
    slice.owner = std::make_shared<const Array>(*std::move(chunk));
    slice.first = {slice.owner->type, slice.owner->shape, slice.owner->bytes};
    return true;
  }

 private:
  const Rows rows_;
  const RowLayout layout_;
  const DataType type_;
  const bool pad_;
};

void AppendZeros(int64_t zeros, Rows& rows) {
  if (rows.count) *rows.count += zeros;
  rows.read = [read = std::move(rows.read), columns = rows.columns, zeros](int64_t count) mutable {
    absl::StatusOr<std::vector<float>> values = read(count);
    if (!values.ok()) return values;
    const int64_t added = std::min(zeros, count - std::ssize(*values) / columns);
    zeros -= added;
    values->resize(values->size() + added * columns);
    return values;
  };
}

FeedOrError FeedFromRows(Rows rows, const TensorInfo& input, int default_rows, CutOptions options) {
  if (options.trailing_zeros > 0) AppendZeros(options.trailing_zeros, rows);
  absl::StatusOr<RowLayout> layout = LayOutRows(
      input, rows.columns, options.rows != 0 ? options.rows : default_rows, options.row_axis);
  if (!layout.ok()) return layout.status();
  if (options.piece != 0) *layout = {.shape = {options.piece, rows.columns}, .elastic = true};
  if (layout->rows() == kAnySize) {
    if (!rows.count) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the model needs '", input.name, "' whole; give it a file, or cut it with --shape"));
    }
    layout->shape[layout->axis] = std::max<int64_t>(*rows.count, 1);
  }
  if (layout->rows() > kMaxChunkValues / rows.columns) {
    return absl::InvalidArgumentError(
        absl::StrCat("a chunk of ", layout->rows(), " rows or samples would hold over ",
                     kMaxChunkValues, " values; cut it with --shape or --chunk"));
  }
  return std::make_unique<RowFeed>(std::move(rows), *std::move(layout), input, options.pad);
}

}  // namespace

FeedOrError FeedFromTable(Array table, const TensorInfo& input, CutOptions options) {
  absl::StatusOr<Array> typed =
      Convert(table, input.window != 0 ? DataType::kFloat32 : HeldAs(input.type));
  if (!typed.ok()) return typed.status();
  Rows rows = {.columns = table.shape[1], .count = table.shape[0], .type = typed->type};
  rows.read = [table = *std::move(typed)](int64_t count) mutable {
    const size_t size = std::min(table.bytes.size(), count * table.shape[1] * ByteSize(table.type));
    std::vector<float> values = Words({table.type, {}, table.bytes.first(size)});
    table.bytes = table.bytes.subspan(size);
    return values;
  };
  return FeedFromRows(std::move(rows), input, /*default_rows=*/1, options);
}

FeedOrError FeedFromAudio(AudioReader audio, const TensorInfo& input, CutOptions options) {
  Rows rows = {audio.channels(), audio.frames(), audio.sample_rate()};
  rows.read = [reader = std::make_shared<AudioReader>(std::move(audio))](int64_t count) {
    return reader->Read(count);
  };
  return FeedFromRows(std::move(rows), input, kSamplesInAChunk, options);
}

}  // namespace runnel
