// Encodings of samples: in a framed input's pieces, integers that stand for audio, and results.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"

namespace runnel {

// Audio in [-1, 1) may clip, but samples past this size are PCM that no one has scaled.
inline constexpr float kLoudestSample = 64;
// What 16-bit PCM is divided by.
inline constexpr float kPcmFullScale = 32768;

DataType TypeOf(Encoding encoding);
// int16 that states no encoding is PCM.
Encoding EncodingOf(const TensorView& piece, Encoding stated);

// Checks a piece of a framed input, and sets `samples` to its values. Each is the mean of `mixed`.
absl::Status ReadSamples(const ServedModel& model, const FramedInput& framed,
                         const TensorView& piece, Encoding encoding, int64_t mixed,
                         std::vector<float>& samples);
absl::Status UnequalPieces(const ServedModel& model, const FramedInput& framed, int64_t length,
                           int64_t expected);
// Rounds, and clips what the encoding cannot hold.
void AppendEncoded(const ServedModel& model, std::span<const float> samples, Encoding encoding,
                   std::vector<std::byte>& out);

// For an input that is not framed, and came in another type than its own. Returns whether `tensor`
// holds PCM or G.711, and if so sets `samples` to its values. Fails on int16 that may or may not.
absl::StatusOr<bool> DecodeUnframed(const ServedModel& model, const TensorSpec& spec,
                                    const TensorView& tensor, Encoding encoding,
                                    std::vector<float>& samples);

// For a chunk of a model with no framed input: an encoding must be that of one of its tensors.
absl::Status CheckEncodingIsUsed(const Chunk& chunk);

}  // namespace runnel
