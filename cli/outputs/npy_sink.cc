// Writes one output as `[chunks, *shape]` or `[streams, chunks, *shape]`.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "cli/outputs/elements.h"
#include "cli/outputs/sink.h"
#include "engine/npy.h"
#include "formats/file.h"
#include "pipeline/byte_count.h"

namespace runnel {
namespace {

// Each stream fills a small buffer and writes it to its own part of the file, so memory stays in
// cache however long the run is.
class NpySink : public Sink {
 public:
  NpySink(OutputFile output, std::optional<int64_t> streams, int64_t results)
      : output_(std::move(output)),
        has_stream_axis_(streams.has_value()),
        results_(results),
        lanes_(streams.value_or(1)) {}

  absl::Status Write(const ChunkResult& result) override {
    TensorView tensor = result.outputs[output_.index];
    std::vector<float> widened;
    if (tensor.type == DataType::kBFloat16) {
      widened = Floats(tensor);
      tensor = client::View(widened, tensor.shape);
    }
    int64_t count = 1;
    if (output_.info.content != Content::kTensor) {
      count = tensor.shape[0];
      tensor.shape = tensor.shape.subspan(1);
    }
    std::call_once(begun_, [&] { Begin(tensor); });
    if (!file_.ok()) return file_.status();
    if (!std::equal(shape_.begin(), shape_.end(), tensor.shape.begin(), tensor.shape.end())) {
      return absl::InvalidArgumentError(absl::StrCat(
          "output '", output_.info.name, "' changed its shape from ", ShapeText(shape_), " to ",
          ShapeText(tensor.shape), ", which one .npy file cannot hold; use --format csv"));
    }
    Lane& lane = lanes_[result.stream];
    if (lane.offset == 0) {
      lane.offset = StartOf(result.stream);
      // Growing by steps would touch twice as many new pages.
      const size_t size = tensor.bytes.size();
      lane.buffer.reserve(std::min<size_t>(results_ * size, kBlockBytes + size));
    }
    lane.results += count;
    lane.buffer += AsText(tensor.bytes);
    if (is_held()) return absl::OkStatus();
    if (lane.results == results_) {
      absl::Status status = Drain(lane, lane.buffer.size());
      lane.buffer.shrink_to_fit();
      return status;
    }
    // Whole, aligned blocks cost the kernel half as much as others.
    const size_t past_block = (lane.offset + lane.buffer.size()) % kBlockBytes;
    return past_block < lane.buffer.size() ? Drain(lane, lane.buffer.size() - past_block)
                                           : absl::OkStatus();
  }

  absl::Status Finish() override {
    const bool held = is_held();
    if (lanes_.size() == 1 || held) results_ = lanes_[0].results;
    absl::Status status = (*file_)->WriteAt(0, Header());
    for (Lane& lane : lanes_) {
      if (held) lane.offset = StartOf(&lane - lanes_.data());
      status.Update(Drain(lane, lane.buffer.size()));
      if (lane.results == results_) continue;
      status.Update(absl::InvalidArgumentError(
          absl::StrCat("streams gave ", results_, " and ", lane.results, " results of '",
                       output_.info.name, "', which one .npy file cannot hold; use --format csv")));
    }
    return status.ok() ? (*file_)->Commit() : status;
  }

 private:
  static constexpr size_t kBlockBytes = size_t{32} << 10;

  struct Lane {
    std::string buffer;
    int64_t offset = 0;
    int64_t results = 0;
  };

  // Where a stream goes in the file depends on the length of all.
  bool is_held() const { return lanes_.size() > 1 && results_ == 0; }

  int64_t StartOf(int64_t stream) const {
    return std::ssize(Header()) + stream * results_ * ByteCount(type_, shape_);
  }

  void Begin(const TensorView& first) {
    type_ = first.type;
    shape_.assign(first.shape.begin(), first.shape.end());
    file_ = NewFile::Create(output_.path);
    if (file_.ok()) (*file_)->Reserve(std::ssize(lanes_) * results_ * std::ssize(first.bytes));
  }

  std::string Header() const {
    Shape shape = shape_;
    shape.insert(shape.begin(), results_);
    if (has_stream_axis_) shape.insert(shape.begin(), std::ssize(lanes_));
    return NpyHeader(type_, shape);
  }

  absl::Status Drain(Lane& lane, size_t size) {
    absl::Status status = (*file_)->WriteAt(lane.offset, {lane.buffer.data(), size});
    lane.offset += static_cast<int64_t>(size);
    lane.buffer.erase(0, size);
    return status;
  }

  const OutputFile output_;
  const bool has_stream_axis_;
  int64_t results_;
  std::vector<Lane> lanes_;
  std::once_flag begun_;
  absl::StatusOr<std::unique_ptr<NewFile>> file_;
  DataType type_ = DataType::kFloat32;
  Shape shape_;
};

class JoinedNpySink : public Sink {
 public:
  explicit JoinedNpySink(OutputFile output)
      : output_(std::move(output)), axis_(output_.info.time_axis.value_or(0)) {}

  absl::Status Write(const ChunkResult& result) override {
    const TensorView& tensor = result.outputs[output_.index];
    const std::vector<float> steps = StepsAlong(tensor, axis_);
    words_.insert(words_.end(), steps.begin(), steps.end());
    if (shape_.empty()) {
      shape_.assign(tensor.shape.begin(), tensor.shape.end());
    } else {
      shape_[axis_] += tensor.shape[axis_];
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    const int64_t outer = ElementCount(std::span(shape_).first(axis_));
    const Array joined = ArrayOfWords(output_.info.type, shape_,
                                      SwapLeadingAxes(std::move(words_), shape_[axis_], outer));
    std::vector<TensorView> outputs(output_.index + 1, {joined.type, shape_, joined.bytes});
    NpySink whole(output_, std::nullopt, 1);
    const absl::Status status = whole.Write({.outputs = outputs});
    return status.ok() ? whole.Finish() : status;
  }

 private:
  const OutputFile output_;
  const size_t axis_;
  Shape shape_;
  std::vector<float> words_;
};

}  // namespace

std::unique_ptr<Sink> NewNpySink(OutputFile file, std::optional<int64_t> streams, int64_t results) {
  return std::make_unique<NpySink>(std::move(file), streams, results);
}

std::unique_ptr<Sink> NewJoinedNpySink(OutputFile file) {
  return std::make_unique<JoinedNpySink>(std::move(file));
}

}  // namespace runnel
