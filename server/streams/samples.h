// Reads the pieces of audio, or rows of readings, that a framed input takes.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "server/streams/request.h"

namespace runnel {

// Checks a piece of the input `name` and appends its values to `samples`.
absl::Status AppendSamples(std::string_view name, const TensorView& piece, Encoding encoding,
                           int64_t channels, std::vector<float>& samples);

}  // namespace runnel
