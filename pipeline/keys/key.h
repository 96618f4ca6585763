// What a key may be. The client checks that too, and links no library of ours but its own.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace runnel {

inline constexpr size_t kLongestKey = 256;

inline bool IsUtf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return true;
  try {
    // The library lets surrogates through, which protobuf and Python refuse.
    return std::ranges::none_of(std::filesystem::path(text).u32string(),
                                [](char32_t c) { return c >= 0xD800 && c <= 0xDFFF; });
  } catch (const std::filesystem::filesystem_error&) {
    return false;
  }
}

inline absl::Status CheckKey(std::string_view key) {
  if (key.empty() || key.size() > kLongestKey) {
    return absl::InvalidArgumentError("the key has " + std::to_string(key.size()) +
                                      " bytes; expected 1 to " + std::to_string(kLongestKey));
  }
  return IsUtf8(key) ? absl::OkStatus() : absl::InvalidArgumentError("the key is not UTF-8");
}

}  // namespace runnel
