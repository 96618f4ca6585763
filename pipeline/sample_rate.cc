#include "pipeline/sample_rate.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>

#include "engine/wording.h"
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

absl::Status CheckSampleRate(const ServedModel& model, int64_t stated, Encoding encoding) {
  const bool implied = stated == 0 && (encoding == Encoding::kMuLaw || encoding == Encoding::kALaw);
  const int64_t rate = implied ? kG711SampleRate : stated;
  if (rate == 0 || rate == model.sample_rate) return absl::OkStatus();
  const std::string found =
      absl::StrCat(implied ? "G.711 that states no sample rate is " : "the audio's sample rate is ",
                   rate, " Hz; model ", Quoted(model.name));
  if (model.sample_rate == 0) {
    const WordingScope wording(model.wording);
    return absl::InvalidArgumentError(
        absl::StrCat(found, " does not say which it takes. If it takes this one, load it with ",
                     Mention(setting::kSampleRate, rate)));
  }
  return absl::InvalidArgumentError(absl::StrCat(found, " takes ", model.sample_rate,
                                                 " Hz. Resample it first",
                                                 implied ? ", or state its rate" : ""));
}

}  // namespace runnel
