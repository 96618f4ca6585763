// Reads the kinds of value that settings have. On an error, `out` is unchanged.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace runnel {

// "expected `wanted`, but got 'text'"
absl::Status Expected(const std::string& wanted, const std::string& text);

// From 1 to `most`.
absl::Status ParseCount(const std::string& text, int64_t most, int64_t& out);
// "65536", "16MiB", "2Gi", "500kB"
absl::Status ParseBytes(const std::string& text, int64_t most, int64_t& out);
// "250ms", "20s", "1h30m", from `least` to a week.
absl::Status ParseDuration(const std::string& text, std::chrono::milliseconds least,
                           std::chrono::milliseconds& out);
// "90d", "90 days", or a time as above. "never" gives zero.
absl::Status ParseExpiry(const std::string& text, std::chrono::milliseconds& out);
// "HOST:PORT", with an IPv6 host in brackets.
absl::Status ParseAddress(const std::string& text, std::string& out);
absl::Status ParsePath(const std::string& text, std::string& out);

// The index of the one of `words` that `text` is, in any letter case.
absl::Status ParseWord(const std::string& text, const std::vector<std::string>& words, size_t& out);

// `words` name the enumerators, in order.
template <class Enum>
absl::Status ParseChoice(const std::string& text, const std::vector<std::string>& words,
                         Enum& out) {
  auto index = static_cast<size_t>(out);
  absl::Status status = ParseWord(text, words, index);
  out = static_cast<Enum>(index);
  return status;
}

}  // namespace runnel
