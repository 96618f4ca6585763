// Writes one output of one stream as audio.
#include <algorithm>

#include "cli/formats/audio.h"
#include "cli/outputs/elements.h"
#include "cli/outputs/sink.h"

namespace runnel {
namespace {

class WavSink : public Sink {
 public:
  WavSink(OutputFile output, int sample_rate)
      : output_(std::move(output)), sample_rate_(sample_rate) {}

  absl::Status Write(const ChunkResult& result) override {
    const auto& [type, shape, bytes] = result.outputs[output_.index];
    const Array samples =
        AsSamples({type, shape.empty() ? Shape{1} : Shape(shape.begin(), shape.end()), bytes});
    const TensorView tensor = {samples.type, samples.shape, samples.bytes};
    // Samples run along the time axis, or else the longest. The other axes are channels.
    const size_t axis = output_.info.time_axis.value_or(
        std::max_element(tensor.shape.begin(), tensor.shape.end()) - tensor.shape.begin());
    if (result.chunk == 0) {
      const int64_t channels =
          ElementCount(tensor.shape) / std::max<int64_t>(tensor.shape[axis], 1);
      writer_ = WavWriter::Create(output_.path, static_cast<int>(channels), sample_rate_);
    }
    if (!writer_.ok()) return writer_.status();
    return writer_->Write(WordsToFloats(StepsAlong(tensor, axis), tensor.type));
  }

  absl::Status Finish() override { return writer_->Commit(); }

 private:
  const OutputFile output_;
  const int sample_rate_;
  absl::StatusOr<WavWriter> writer_;
};

}  // namespace

std::unique_ptr<Sink> NewWavSink(OutputFile file, int sample_rate) {
  return std::make_unique<WavSink>(std::move(file), sample_rate);
}

}  // namespace runnel
