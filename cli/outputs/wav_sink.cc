// Writes one output of one stream as audio.
#include <algorithm>

#include "cli/outputs/elements.h"
#include "cli/outputs/sink.h"
#include "formats/audio.h"
#include "pipeline/audio/samples.h"

namespace runnel {
namespace {

class WavSink : public Sink {
 public:
  WavSink(OutputFile output, int sample_rate, bool unscaled)
      : output_(std::move(output)), sample_rate_(sample_rate), unscaled_(unscaled) {}

  absl::Status Write(const ChunkResult& result) override {
    TensorView tensor = result.outputs[output_.index];
    const Shape one = {1};
    if (tensor.shape.empty()) tensor.shape = one;
    std::vector<float> samples = Floats(tensor);
    if (unscaled_ || tensor.type == DataType::kInt16) {
      for (float& sample : samples) sample /= kPcmFullScale;
    }
    tensor = {DataType::kFloat32, tensor.shape, std::as_bytes(std::span(samples))};
    // Samples run along the time axis, or else the longest. The other axes are channels.
    const size_t axis = output_.info.time_axis.value_or(
        std::max_element(tensor.shape.begin(), tensor.shape.end()) - tensor.shape.begin());
    if (result.chunk == 0) {
      const int64_t channels =
          ElementCount(tensor.shape.first(axis)) * ElementCount(tensor.shape.subspan(axis + 1));
      writer_ = WavWriter::Create(output_.path, static_cast<int>(channels), sample_rate_);
    }
    if (!writer_.ok()) return writer_.status();
    return writer_->Write(WordsToFloats(StepsAlong(tensor, axis), tensor.type));
  }

  absl::Status Finish() override { return writer_->Commit(); }

 private:
  const OutputFile output_;
  const int sample_rate_;
  const bool unscaled_;
  absl::StatusOr<WavWriter> writer_;
};

}  // namespace

std::unique_ptr<Sink> NewWavSink(OutputFile file, int sample_rate, bool unscaled) {
  return std::make_unique<WavSink>(std::move(file), sample_rate, unscaled);
}

}  // namespace runnel
