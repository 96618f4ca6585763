// The chunks of one input, for each of its streams.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "formats/array.h"
#include "formats/audio.h"
#include "pipeline/description.h"

namespace runnel {

// One chunk of each stream. They lie `stride` bytes apart.
struct Slice {
  TensorView first;
  size_t stride = 0;
  // Null where the feed itself holds the bytes.
  std::shared_ptr<const Array> owner;

  TensorView of(int64_t stream) const {
    return {first.type, first.shape, {first.bytes.data() + stream * stride, first.bytes.size()}};
  }
};

struct FeedFacts {
  int64_t streams = 1;
  bool has_stream_axis = false;
  // Unknown for a pipe.
  std::optional<int64_t> chunks;
  // For each of several streams. Zero if only running them tells.
  int64_t results = 0;
  // Zero if the file states none.
  int sample_rate = 0;
  // Whether the feed chose where to cut a time axis, so that the cuts mean nothing to the user.
  bool cuts_time = false;

  std::optional<int64_t> stream_axis() const {
    return has_stream_axis ? std::optional(streams) : std::nullopt;
  }
  std::optional<int64_t> chunks_of_all_streams() const {
    return chunks ? std::optional(*chunks * streams) : std::nullopt;
  }
};

class Feed {
 public:
  virtual ~Feed() = default;

  // Returns false past the end. The slice lasts as long as the feed. A feed of several streams may
  // be read by several threads and in any order; others by one, counting from 0.
  virtual absl::StatusOr<bool> Read(int64_t chunk, Slice& slice) = 0;

  const FeedFacts& facts() const { return facts_; }
  void set_sample_rate(int rate) { facts_.sample_rate = rate; }
  // Known once the end has been read.
  int64_t rows_left_out() const { return rows_left_out_; }

 protected:
  FeedFacts facts_;
  int64_t rows_left_out_ = 0;
};

using FeedOrError = absl::StatusOr<std::unique_ptr<Feed>>;

struct CutOptions {
  // Rows or samples in a chunk, where the model takes any number. Zero picks one.
  int rows = 0;
  // The axis that rows go along, where several would fit.
  std::optional<int> row_axis;
  // Completes a last partial chunk or hop with zeros.
  bool pad = false;
  // int16 for a framed input keeps its range.
  bool unscaled = false;
  // Samples in a piece of framed audio that has no whole hops to be cut into. Else zero.
  int64_t piece = 0;
  // Follow the rows, to bring out what a resampler holds back.
  int64_t trailing_zeros = 0;
};

// As float32, for a framed input.
Array FramedSamples(const Array& array, CutOptions options);

// For `[chunks, *shape]` or `[streams, chunks, *shape]`.
FeedOrError FeedFromChunks(const Array& array, const TensorInfo& input, CutOptions options);
// For float32 `[rows, columns]`.
FeedOrError FeedFromTable(Array table, const TensorInfo& input, CutOptions options);
FeedOrError FeedFromAudio(AudioReader audio, const TensorInfo& input, CutOptions options);

}  // namespace runnel
