// The rate of a model's audio, and whether a client's audio suits it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"

namespace runnel {

inline constexpr int kG711SampleRate = 8000;
inline constexpr int64_t kMostMixedChannels = 32;

// From the settings' own rate, or else a pinned input that is named as a rate, or else the file's
// metadata. Zero if there is none. Fails if the model would be told one rate and given another.
absl::StatusOr<int64_t> FindSampleRate(const ModelInfo& info, const ModelSettings& settings);

// `stated` is zero for audio that states no rate, and so is the result unless the encoding has one.
int64_t RateOf(int64_t stated, Encoding encoding);
// Whether audio at `rate` can be resampled for the model.
bool Converts(const ServedModel& model, int64_t rate);
absl::Status CheckSampleRate(const ServedModel& model, int64_t stated,
                             Encoding encoding = Encoding::kFloat32);
// `stated` is zero for audio that states none.
absl::Status CheckChannels(const ServedModel& model, int64_t stated);
// Whether pieces of several channels are mixed for this input.
bool Mixes(const ServedModel& model, const FramedInput& framed);

}  // namespace runnel
