#include "engine/analysis/state_names.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

namespace runnel {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kStateWords[] = {
    "state",  "states", "cache", "caches", "cached", "hidden",    "hiddens", "cell",
    "memory", "mem",    "mems",  "carry",  "h",      "recurrent", "c",       "hx",
    "cx",     "hs",     "cs",    "hc",     "hstate", "cstate",    "hid"};

// They tell the two ends of a pair apart.
constexpr std::string_view kDirectionWords[] = {
    "in",   "input",    "inputs",  "out",  "output", "outputs", "new",   "next",
    "prev", "previous", "old",     "last", "init",   "initial", "final", "updated",
    "past", "present",  "current", "n",    "t",      "i",       "o",     "r"};

constexpr std::string_view kDataNames[] = {"x",   "input", "inputs",   "data",  "audio",
                                           "wav", "obs",   "features", "frame", "src"};

bool IsAmong(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

// Splits at punctuation, at digits, and before a capital that follows a small letter.
Words Split(const std::string& name) {
  Words words;
  char before = '_';
  for (const char letter : name) {
    if (absl::ascii_isalnum(letter)) {
      if (!absl::ascii_isalnum(before) ||
          absl::ascii_isdigit(before) != absl::ascii_isdigit(letter) ||
          (absl::ascii_islower(before) && absl::ascii_isupper(letter))) {
        words.emplace_back();
      }
      words.back() += absl::ascii_tolower(letter);
    }
    before = letter;
  }
  return words;
}

// "hout" and "newstate" give "h" and "state".
std::string_view WithoutDirection(std::string_view word) {
  for (const std::string_view direction : kDirectionWords) {
    if (word.ends_with(direction)) {
      const std::string_view stem = word.substr(0, word.size() - direction.size());
      if (IsAmong(stem, kStateWords)) return stem;
    }
    // One letter in front makes too many other words, such as "nc" and "ih".
    if (direction.size() > 1 && word.starts_with(direction) &&
        IsAmong(word.substr(direction.size()), kStateWords)) {
      return word.substr(direction.size());
    }
  }
  return word;
}

Words Stem(const std::string& name) {
  Words stem;
  for (const std::string& word : Split(name)) {
    if (!IsAmong(word, kDirectionWords)) stem.emplace_back(WithoutDirection(word));
  }
  return stem;
}

// Here one letter is a name of its own, as in "n_out", unless it ends a longer one, as in "r1i".
Words PlainStem(const std::string& name) {
  Words stem = Split(name);
  // Transformers' "past_key_values.0.key" comes back as "present.0.key".
  const Words caches = {"key", "values"};
  if (stem.size() > 3 && std::ranges::equal(std::span(stem).subspan(1, 2), caches)) {
    stem.erase(stem.begin() + 1, stem.begin() + 3);
  }
  std::erase_if(stem,
                [](const auto& word) { return word.size() > 1 && IsAmong(word, kDirectionWords); });
  if (stem.size() > 1 && (stem.back() == "i" || stem.back() == "o")) stem.pop_back();
  return stem;
}

// "input_1" and "output_1" share only a number.
bool AreAlike(const std::string& input, const std::string& output) {
  if (input == output + ".1" || output == "new_" + input || output == input + "_out") return true;
  const Words stem = PlainStem(input);
  return input != output && stem == PlainStem(output) &&
         std::ranges::any_of(stem, [](const auto& word) { return !absl::ascii_isdigit(word[0]); });
}

bool SaysState(const Words& stem) {
  return std::ranges::any_of(stem, [](const auto& word) { return IsAmong(word, kStateWords); });
}

}  // namespace

bool IsStateName(const std::string& name) { return SaysState(Stem(name)); }

bool IsDataName(const std::string& name) {
  return IsAmong(absl::AsciiStrToLower(name), kDataNames);
}

NameMatch MatchStateNames(const std::string& input, const std::string& output) {
  Words from = Stem(input);
  if (!SaysState(from)) return AreAlike(input, output) ? NameMatch::kAlike : NameMatch::kNone;
  const Words to = Stem(output);
  if (from == to) return NameMatch::kExact;
  // Zero marks the start; PyTorch adds ".1" to an input that shares an output's name.
  if (from.back() != "0" && !input.ends_with(".1")) return NameMatch::kNone;
  from.pop_back();
  return from == to ? NameMatch::kButForNumber : NameMatch::kNone;
}

}  // namespace runnel
