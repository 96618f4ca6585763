#include "pipeline/stages/vocabulary.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "engine/error.h"
#include "pipeline/inputs.h"

namespace runnel {
namespace {

constexpr const char* kWordMark = "\u2581";

}  // namespace

Vocabulary::Vocabulary(std::string_view text, int64_t size) : tokens_(size) {
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::string_view(text.data(), text.size()), '\n')) {
    ++number;
    line = absl::StripTrailingAsciiWhitespace(line);
    if (line.empty()) continue;
    const size_t split = line.find_last_of(" \t") + 1;
    int64_t id = 0;
    if (split == 0 || !absl::SimpleAtoi(line.substr(split), &id) || id < 0) {
      Refuse("line ", number, " is ", Quoted(std::string(line)), "; expected a token and its id");
    }
    // Symbols for a lexicon's graph, such as #0, follow the model's own.
    if (id >= size) continue;
    if (!tokens_[id].empty()) Refuse("line ", number, " has id ", id, " again");
    const absl::string_view token = absl::StripAsciiWhitespace(line.substr(0, split));
    tokens_[id] = token.empty() ? " " : std::string(token);
    marks_words_ |= tokens_[id].starts_with(kWordMark);
  }
  if (const auto missing = std::ranges::find(tokens_, ""); missing != tokens_.end()) {
    Refuse("it has no token ", missing - tokens_.begin(), "; the joiner scores ", size, " tokens");
  }
}

bool Vocabulary::StartsWord(int64_t id) const {
  return !marks_words_ || tokens_[id].starts_with(kWordMark);
}

std::string Vocabulary::Spell(std::span<const float> ids) const {
  std::string text;
  for (const float id : ids) {
    if (!(id >= 0 && id < static_cast<float>(size()))) continue;
    const std::string& piece = token(static_cast<int64_t>(id));
    int byte = 0;
    if (piece.size() == 6 && piece.starts_with("<0x") &&
        absl::SimpleHexAtoi(piece.substr(3, 2), &byte)) {
      text += static_cast<char>(byte);
    } else {
      text += piece;
    }
  }
  return std::string(absl::StripAsciiWhitespace(absl::StrReplaceAll(text, {{kWordMark, " "}})));
}

}  // namespace runnel
