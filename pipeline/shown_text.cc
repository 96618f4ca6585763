#include "pipeline/shown_text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstdint>

#include "pipeline/keys/key.h"

namespace runnel {
namespace {

bool ContinuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

// The character that `text` starts with, if that has two or three bytes. Else 0.
uint32_t WideCharacter(std::string_view text) {
  const auto bits = [&](size_t i, uint32_t mask) { return static_cast<uint8_t>(text[i]) & mask; };
  if (text.size() < 2 || !ContinuesCharacter(text[1])) return 0;
  if (bits(0, 0xE0) == 0xC0) return bits(0, 0x1F) << 6 | bits(1, 0x3F);
  if (bits(0, 0xF0) != 0xE0 || text.size() < 3 || !ContinuesCharacter(text[2])) return 0;
  const uint32_t character = bits(0, 0x0F) << 12 | bits(1, 0x3F) << 6 | bits(2, 0x3F);
  return character >= 0x800 ? character : 0;
}

bool IsWideControl(uint32_t c) {
  return (c >= 0x80 && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

std::string Clipped(std::string_view text, size_t bytes) {
  size_t size = std::min(text.size(), bytes);
  while (size > 0 && size < text.size() && ContinuesCharacter(text[size])) --size;
  const std::string kept(text.substr(0, size));
  return absl::StrCat(IsUtf8(kept) ? kept : absl::CHexEscape(kept),
                      size < text.size() ? "..." : "");
}

std::string EscapeWideControls(std::string_view text) {
  std::string escaped;
  for (size_t i = 0; i < text.size();) {
    if (const uint32_t character = WideCharacter(text.substr(i)); IsWideControl(character)) {
      absl::StrAppend(&escaped, "\\u", absl::Hex(character, absl::kZeroPad4));
      i += character < 0x800 ? 2 : 3;
    } else {
      escaped += text[i++];
    }
  }
  return escaped;
}

}  // namespace runnel
