#include "cli/outputs/results.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_cat.h>

#include "cli/formats/file.h"

namespace runnel {

Results::Results(const client::ModelDescription& model, int64_t streams,
                 std::vector<std::unique_ptr<Sink>> sinks)
    : counts_(streams), sinks_(std::move(sinks)) {
  for (const client::TensorInfo& input : model.inputs) hop_ = std::max(hop_, input.hop);
}

void Results::Add(int64_t stream, int64_t count, int64_t position,
                  std::span<const TensorView> outputs) {
  ++counts_[stream].answers;
  if (hop_ == 0) return Write(stream, position, outputs);
  absl::InlinedVector<TensorView, 4> window(outputs.size());
  for (int64_t i = 0; i < count; ++i) {
    for (size_t output = 0; output < outputs.size(); ++output) {
      const auto& [type, shape, bytes] = outputs[output];
      const size_t size = bytes.size() / count;
      window[output] = {type, shape.subspan(1), bytes.subspan(i * size, size)};
    }
    Write(stream, position + i * hop_, {window.data(), window.size()});
  }
}

void Results::Write(int64_t stream, int64_t position, std::span<const TensorView> outputs) {
  if (failed_) return;
  const ChunkResult result = {stream, counts_[stream].results++, position, outputs};
  for (const auto& sink : sinks_) {
    if (const absl::Status status = sink->Write(result); !status.ok()) return Fail(status);
  }
}

void Results::AddFailure(int64_t stream, const absl::Status& error) {
  Fail(About(absl::StrCat("stream ", stream, ", chunk ", counts_[stream].answers), error));
}

void Results::Fail(const absl::Status& error) {
  const std::lock_guard lock(mutex_);
  error_.Update(error);
  failed_ = !error_.ok();
}

absl::Status Results::Finish() {
  if (counts_[0].results == 0) Fail(absl::InvalidArgumentError("the input fills no whole chunk"));
  for (const auto& sink : sinks_) {
    if (!failed_) Fail(sink->Finish());
  }
  return error_;
}

}  // namespace runnel
