// Arrays that are cut into chunks already.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/inputs/feed.h"

namespace runnel {
namespace {

class ChunkFeed : public Feed {
 public:
  ChunkFeed(Array array, Shape shape, const FeedFacts& facts)
      : array_(std::move(array)),
        shape_(std::move(shape)),
        chunk_bytes_(array_.bytes.size() / facts.streams / facts.chunks.value_or(1)) {
    facts_ = facts;
  }

  absl::StatusOr<bool> Read(int64_t chunk, Slice& slice) override {
    if (chunk >= facts_.chunks) return false;
    slice = {{array_.type, shape_, array_.bytes.subspan(chunk * chunk_bytes_, chunk_bytes_)},
             array_.bytes.size() / facts_.streams};
    return true;
  }

 private:
  const Array array_;
  const Shape shape_;
  const size_t chunk_bytes_;
};

// The axis along which `piece`, shaped like a window but of any length, counts samples.
std::optional<size_t> SampleAxis(const Shape& piece, const TensorInfo& input) {
  for (size_t axis = 0; axis < piece.size(); ++axis) {
    Shape window = piece;
    window[axis] = input.window;
    if (window == input.shape) return axis;
  }
  return std::nullopt;
}

// Moves each piece's sample axis to the front, as the stream layer takes it.
Array InterleaveChannels(const Array& array, const Shape& piece, size_t axis) {
  const int64_t outer = ElementCount(std::span(piece).first(axis));
  if (outer == 1) return array;
  std::vector<float> values = Floats({array.type, array.shape, array.bytes});
  const int64_t size = ElementCount(piece);
  for (auto start = values.begin(); start != values.end(); start += size) {
    const std::vector<float> swapped = SwapLeadingAxes({start, start + size}, outer, piece[axis]);
    std::copy(swapped.begin(), swapped.end(), start);
  }
  return OwningArray(DataType::kFloat32, array.shape, std::move(values));
}

}  // namespace

Array FramedSamples(const Array& array, CutOptions options) {
  return options.unscaled ? *Convert(array, DataType::kFloat32) : AsSamples(array);
}

FeedOrError FeedFromChunks(const Array& array, const TensorInfo& input, CutOptions options) {
  const int64_t leading = std::ssize(array.shape) - std::ssize(input.shape);
  if (leading != 1 && leading != 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("it is shaped ", ShapeText(array.shape),
                     "; expected [chunks, *shape] or [streams, chunks, ",
                     "*shape], where shape is ", ShapeText(input.shape)));
  }
  // A chunk may have no steps, but a file must have a chunk.
  const bool has_chunks = array.shape[0] > 0 && array.shape[leading - 1] > 0;
  if (!has_chunks || (input.window != 0 && array.bytes.empty())) {
    return absl::InvalidArgumentError("it is shaped " + ShapeText(array.shape) + ", and so empty");
  }
  const int64_t chunks = array.shape[leading - 1];
  FeedFacts facts = {.streams = leading == 2 ? array.shape[0] : 1,
                     .has_stream_axis = leading == 2,
                     .chunks = chunks,
                     .results = chunks};
  Shape shape(array.shape.begin() + leading, array.shape.end());
  if (input.window == 0) {
    // The stream layer knows whether int16 is PCM.
    const bool may_be_pcm = array.type == DataType::kInt16 && IsFloat(input.type);
    const absl::StatusOr<Array> typed = may_be_pcm ? array : Convert(array, input.type);
    if (!typed.ok()) return typed.status();
    return std::make_unique<ChunkFeed>(*typed, shape, facts);
  }

  const std::optional<size_t> axis = SampleAxis(shape, input);
  if (!axis) {
    return absl::InvalidArgumentError(absl::StrCat("its pieces are shaped ", ShapeText(shape),
                                                   "; expected ", ShapeText(input.shape),
                                                   " with any length in place of ", input.window));
  }
  const int64_t hops = (chunks * shape[*axis] + (options.pad ? input.hop - 1 : 0)) / input.hop;
  facts.results = options.piece == 0 ? hops : 0;
  return std::make_unique<ChunkFeed>(
      InterleaveChannels(FramedSamples(array, options), shape, *axis),
      Shape{shape[*axis], input.channels}, facts);
}

}  // namespace runnel
