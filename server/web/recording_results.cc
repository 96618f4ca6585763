#include "server/web/recording_results.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "formats/array.h"
#include "formats/audio.h"
#include "formats/json.h"
#include "pipeline/audio/samples.h"
#include "pipeline/inputs.h"

namespace runnel {

absl::StatusOr<RecordingResults> RecordingResults::For(const ServedModel& model,
                                                       const std::vector<std::string>& wanted) {
  const std::vector<TensorSpec>& specs = model.info().outputs;
  for (const std::string& name : wanted) {
    if (FindTensor(specs, name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("unknown output ", Quoted(name), "; expected ", TensorNames(specs)));
  }
  RecordingResults results;
  results.full_scale_ = model.unscaled ? kPcmFullScale : 1;
  const std::vector<JsonOutput> outputs = JsonOutputsOf(model);
  for (size_t i = 0; i < specs.size(); ++i) {
    if (wanted.empty() || std::ranges::count(wanted, specs[i].name) > 0) {
      results.gathered_.push_back({i, outputs[i]});
    }
  }
  return results;
}

void RecordingResults::Add(std::span<const TensorView> outputs) {
  if (outputs.empty()) return;
  for (Gathered& each : gathered_) {
    const TensorView& tensor = outputs[each.index];
    if (is_wav()) {
      for (const float sample : Floats(tensor)) audio_.push_back(sample / full_scale_);
    } else if (each.output.content == Content::kAudio) {
      each.samples += ElementCount(tensor.shape);
    } else {
      AppendListItems(each.output, tensor, each.list);
    }
  }
}

int64_t RecordingResults::bytes() const {
  auto bytes = static_cast<int64_t>(std::span(audio_).size_bytes());
  for (const Gathered& each : gathered_) bytes += std::ssize(each.list);
  return bytes;
}

HttpResponse RecordingResults::TakeResponse(int64_t frames, int sample_rate) {
  if (is_wav()) {
    absl::StatusOr<std::string> wav = EncodeWav(std::exchange(audio_, {}), sample_rate);
    if (!wav.ok()) return ErrorResponse(wav.status());
    return {.content_type = "audio/wav", .body = *std::move(wav)};
  }
  const Json seconds = sample_rate > 0 ? Json(static_cast<double>(frames) / sample_rate) : Json();
  std::string text = absl::StrCat(R"({"seconds":)", JsonText(seconds), R"(,"outputs":{)");
  for (const Gathered& each : std::exchange(gathered_, {})) {
    if (text.back() != '{') text += ',';
    if (each.output.content == Content::kAudio) {
      absl::StrAppend(&text, each.output.key, each.samples);
    } else {
      absl::StrAppend(&text, each.output.key, each.list, "]");
    }
  }
  text += "}}\n";
  return {.body = std::move(text)};
}

}  // namespace runnel
