// Reads what arrives as samples: a framed input's pieces, and integers that stand for audio.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <vector>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"

namespace runnel {

// Audio in [-1, 1) may clip, but samples past this size are PCM that no one has scaled.
inline constexpr float kLoudestSample = 64;
// What 16-bit PCM is divided by.
inline constexpr float kPcmFullScale = 32768;

// Checks a piece of a framed input and appends its values to `samples`.
absl::Status AppendSamples(const ServedModel& model, const FramedInput& framed,
                           const TensorView& piece, Encoding encoding, std::vector<float>& samples);

// For an input that is not framed, and came in another type than its own. Returns whether `tensor`
// holds PCM or G.711, and if so sets `samples` to its values. Fails on int16 that may or may not.
absl::StatusOr<bool> DecodeUnframed(const ServedModel& model, const TensorSpec& spec,
                                    const TensorView& tensor, Encoding encoding,
                                    std::vector<float>& samples);

// For a chunk of a model with no framed input: an encoding must be that of one of its tensors.
absl::Status CheckEncodingIsUsed(const Chunk& chunk);

}  // namespace runnel
