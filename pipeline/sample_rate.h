// The rate of a model's audio, and whether a client's audio has it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"

namespace runnel {

inline constexpr int kG711SampleRate = 8000;

// From the settings' own rate, or else a pinned input that is named as a rate, or else the file's
// metadata. Zero if there is none. Fails if the model would be told one rate and given another.
absl::StatusOr<int64_t> FindSampleRate(const ModelInfo& info, const ModelSettings& settings);

// `stated` is zero for audio that states no rate.
absl::Status CheckSampleRate(const ServedModel& model, int64_t stated,
                             Encoding encoding = Encoding::kFloat32);

}  // namespace runnel
