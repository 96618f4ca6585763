// The results of a whole recording, gathered into one response.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "server/http/response.h"
#include "server/web/json_outputs.h"

namespace runnel {

// JSON; or a WAV file, where the only output wanted is audio.
class RecordingResults {
 public:
  // No names in `wanted` means all.
  static absl::StatusOr<RecordingResults> For(const ServedModel& model,
                                              const std::vector<std::string>& wanted);

  void Add(std::span<const TensorView> outputs);
  int64_t bytes() const;
  // Of `frames` at `sample_rate`, which is zero if unknown. Call once.
  HttpResponse TakeResponse(int64_t frames, int sample_rate);

 private:
  struct Gathered {
    size_t index = 0;
    JsonOutput output;
    std::string list = "[";
    int64_t samples = 0;
  };

  bool is_wav() const {
    return gathered_.size() == 1 && gathered_[0].output.content == Content::kAudio;
  }

  std::vector<Gathered> gathered_;
  std::vector<float> audio_;
  float full_scale_ = 1;
};

}  // namespace runnel
