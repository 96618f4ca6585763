#include "cli/inputs/audio_range.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/audio/samples.h"

namespace runnel {

AudioReader InInt16Range(const AudioReader& audio, DataType input_type) {
  auto decode = [audio = audio,
                 input_type](int64_t frames) mutable -> absl::StatusOr<std::vector<float>> {
    absl::StatusOr<std::vector<float>> samples = audio.Read(frames);
    if (!samples.ok()) return samples;
    for (float& sample : *samples) {
      if (std::fabs(sample) > kLoudestSample) {
        return absl::InvalidArgumentError(
            absl::StrCat("it holds ", sample,
                         "; expected a sound file's floats in [-1, 1). Divide them by 32768, or "
                         "save it as 16-bit PCM"));
      }
      sample *= kPcmFullScale;
      if (input_type == DataType::kInt16)
        sample = std::clamp(std::rint(sample), -kPcmFullScale, kPcmFullScale - 1);
    }
    return samples;
  };
  return {audio.channels(), audio.sample_rate(), audio.frames(), std::move(decode)};
}

}  // namespace runnel
