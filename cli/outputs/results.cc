#include "cli/outputs/results.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_cat.h>

#include "formats/file.h"

namespace runnel {

int64_t HopOf(const ModelDescription& model) {
  if (model.is_pipeline()) return 0;
  int64_t hop = 0;
  for (const TensorInfo& input : model.inputs) hop = std::max(hop, input.hop);
  return hop;
}

void Results::Begin(const ModelDescription& model, Sinks sinks) {
  hop_ = HopOf(model);
  sinks_ = std::move(sinks);
}

void Results::Add(int64_t stream, int64_t count, int64_t position,
                  std::span<const TensorView> outputs, Provenance provenance) {
  ++counts_[stream].answers;
  const int64_t hop = provenance.model != nullptr ? HopOf(*provenance.model) : hop_;
  if (hop == 0) return Write(stream, position, outputs, provenance);
  absl::InlinedVector<TensorView, 4> window(outputs.size());
  for (int64_t i = 0; i < count; ++i) {
    for (size_t output = 0; output < outputs.size(); ++output) {
      const auto& [type, shape, bytes] = outputs[output];
      const size_t size = bytes.size() / count;
      window[output] = {type, shape.subspan(1), bytes.subspan(i * size, size)};
    }
    Write(stream, position + i * hop, {window.data(), window.size()}, provenance);
    provenance.update = client::Update::kNone;
  }
}

void Results::Write(int64_t stream, int64_t position, std::span<const TensorView> outputs,
                    const Provenance& provenance) {
  if (failed_) return;
  const ChunkResult result = {stream, counts_[stream].results++, position, outputs, provenance};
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
