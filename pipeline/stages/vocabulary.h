// A recogniser's tokens, and the text that they spell.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace runnel {

class Vocabulary {
 public:
  // Lines of "TOKEN ID", as in sherpa-onnx's tokens.txt, for at least the ids below `size`. Throws
  // ModelError, with the line.
  Vocabulary(std::string_view text, int64_t size);

  int64_t size() const { return std::ssize(tokens_); }
  const std::string& token(int64_t id) const { return tokens_[id]; }
  // The blank, and the token for what is unknown.
  bool IsSilent(int64_t id) const { return id == 0 || tokens_[id] == "<unk>"; }
  // Whether text may be cut before it: always, in a script that marks no words.
  bool StartsWord(int64_t id) const;
  // SentencePiece's mark becomes a space, and <0xE4> that byte. Ids that are none are left out.
  std::string Spell(std::span<const float> ids) const;

 private:
  std::vector<std::string> tokens_;
  bool marks_words_ = false;
};

}  // namespace runnel
