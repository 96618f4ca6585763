#include "pipeline/audio/sample_rate.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>

#include "engine/wording.h"
#include "pipeline/audio/resampler.h"
#include "pipeline/inputs.h"

namespace runnel {
namespace {

// Outside these, a "rate" is a sensor's, a dropout's or a speed of speech.
constexpr double kLowestAudioRate = 1000;
constexpr double kHighestAudioRate = 768'000;

// "sr", "sampleRate", "audio.sampling_rate_hz" and "fs:0" are; "output_sample_rate" is not.
bool IsNamedAsRate(const std::string& name) {
  constexpr std::array kRates = {
      "sr", "fs", "rate", "samplerate", "samplingrate", "samplefrequency", "samplingfrequency"};
  std::string letters = absl::AsciiStrToLower(name);
  std::erase_if(letters, [](unsigned char letter) { return !absl::ascii_isalpha(letter); });
  absl::string_view rest = absl::StripSuffix(letters, "hz");
  for (const char* owner : {"model", "input", "in", "audio"}) absl::ConsumePrefix(&rest, owner);
  return std::ranges::count(kRates, rest) > 0;
}

// Each rate that `values` give, with a name that gives it.
std::map<int64_t, std::string> RatesAmong(const std::map<std::string, std::string>& values) {
  std::map<int64_t, std::string> rates;
  for (const auto& [name, text] : values) {
    double rate = 0;
    if (IsNamedAsRate(name) && absl::SimpleAtod(text, &rate) && rate == std::trunc(rate) &&
        rate >= kLowestAudioRate && rate <= kHighestAudioRate) {
      rates.emplace(static_cast<int64_t>(rate), name);
    }
  }
  return rates;
}

// Whether a chunk of an input that is not framed has an axis for so many channels.
bool HasRoomFor(const TensorSpec& spec, int64_t channels) {
  for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
    const bool free =
        spec.shape[axis] == kAnySize && axis != spec.time_axis && axis != spec.batch_axis;
    if (free || spec.shape[axis] == channels) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<int64_t> FindSampleRate(const ModelInfo& info, const ModelSettings& settings) {
  const std::map<int64_t, std::string> pinned = RatesAmong(settings.model.pinned);
  if (settings.sample_rate != 0) {
    if (pinned.empty() || pinned.contains(settings.sample_rate)) return settings.sample_rate;
    const auto& [rate, name] = *pinned.begin();
    return absl::InvalidArgumentError(
        absl::StrCat(Mention(setting::kSampleRate), " is ", settings.sample_rate, ", but input ",
                     Quoted(name), " is pinned to ", rate, "; make them equal, or leave ",
                     Mention(setting::kSampleRate), " out"));
  }
  const std::map<int64_t, std::string> found = pinned.empty() ? RatesAmong(info.metadata) : pinned;
  return found.size() == 1 ? found.begin()->first : 0;
}

int64_t RateOf(int64_t stated, Encoding encoding) {
  const bool is_g711 = encoding == Encoding::kMuLaw || encoding == Encoding::kALaw;
  return stated == 0 && is_g711 ? kG711SampleRate : stated;
}

bool Converts(const ServedModel& model, int64_t rate) {
  return model.framed() && IsAudioRate(rate) && IsAudioRate(model.sample_rate);
}

absl::Status CheckSampleRate(const ServedModel& model, int64_t stated, Encoding encoding) {
  const int64_t rate = RateOf(stated, encoding);
  if (rate == 0 || rate == model.sample_rate || Converts(model, rate)) return absl::OkStatus();
  const bool implied = rate != stated;
  const WordingScope wording(model.wording);
  const std::string found =
      absl::StrCat(implied ? "G.711 that states no sample rate is " : "the audio's sample rate is ",
                   rate, " Hz; model ", Quoted(model.name));
  if (model.sample_rate == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(found, " does not say which it takes. If it takes this one, load it with ",
                     Mention(setting::kSampleRate, rate)));
  }
  std::string remedy = absl::StrCat("Resample it first", implied ? ", or state its rate" : "");
  if (IsAudioRate(model.sample_rate)) {
    absl::StrAppend(&remedy, model.framed() ? "" : ", or use " + Mention(setting::kFrame),
                    ": framed audio is converted from ", absl::StrJoin(kAudioRates, ", "), " Hz");
  }
  return absl::InvalidArgumentError(
      absl::StrCat(found, " takes ", model.sample_rate, " Hz. ", remedy));
}

absl::Status CheckChannels(const ServedModel& model, int64_t stated) {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat("the audio's channel count is ", stated, "; ", why...));
  };
  const auto has_room = [&](const TensorSpec& spec) { return HasRoomFor(spec, stated); };
  if (stated > 1 && !model.framed() && std::ranges::none_of(model.info().inputs, has_room)) {
    return refuse("no input of model ", Quoted(model.name),
                  " has an axis of that size. Mix it down first");
  }
  for (const FramedInput& framed : model.framed_inputs) {
    const bool mixes = Mixes(model, framed);
    if (stated == 0 || stated == framed.channels) continue;
    if (mixes && stated > 0 && stated <= kMostMixedChannels) continue;
    return refuse("input ", Quoted(model.info().inputs[framed.input].name), " of model ",
                  Quoted(model.name), " takes ", mixes ? "up to " : "",
                  mixes ? kMostMixedChannels : framed.channels);
  }
  return absl::OkStatus();
}

bool Mixes(const ServedModel& model, const FramedInput& framed) {
  return framed.channels == 1 && IsAudioRate(model.sample_rate);
}

}  // namespace runnel
