#include "pipeline/settings/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>

#include <map>

namespace runnel {

absl::Status Expected(const std::string& wanted, const std::string& text) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", wanted, ", but got '", text, "'"));
}

absl::Status ParseCount(const std::string& text, int64_t most, int64_t& out) {
  int64_t count = 0;
  if (!absl::SimpleAtoi(text, &count) || count < 1 || count > most) {
    return Expected(absl::StrCat("a whole number from 1 to ", most), text);
  }
  out = count;
  return absl::OkStatus();
}

absl::Status ParseBytes(const std::string& text, int64_t most, int64_t& out) {
  static const std::map<std::string, double> kUnits = {
      {"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}};
  const std::string lower = absl::AsciiStrToLower(text);
  const std::string size(absl::StripSuffix(lower, "b"));
  const size_t unit_start = size.find_last_not_of("kmgi") + 1;
  const auto unit = kUnits.find(size.substr(unit_start));
  double number = 0;
  if (unit != kUnits.end() && absl::SimpleAtod(size.substr(0, unit_start), &number)) {
    number *= unit->second;
    if (number >= 1 && number <= static_cast<double>(most)) {
      out = static_cast<int64_t>(number);
      return absl::OkStatus();
    }
  }
  return Expected(absl::StrCat("a size such as 16MiB, from 1 to ", most, " bytes"), text);
}

absl::Status ParseDuration(const std::string& text, std::chrono::milliseconds least,
                           std::chrono::milliseconds& out) {
  constexpr absl::Duration kMost = absl::Hours(7 * 24);
  absl::Duration duration;
  if (!absl::ParseDuration(absl::StrReplaceAll(text, {{" ", ""}}), &duration) ||
      duration < absl::FromChrono(least) || duration > kMost) {
    return Expected(absl::StrCat("a time with its unit, such as 250ms, 20s or 10m, from ",
                                 absl::FormatDuration(absl::FromChrono(least)), " to ",
                                 absl::FormatDuration(kMost)),
                    text);
  }
  // Rounded up, because zero often means never.
  out = absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
  return absl::OkStatus();
}

absl::Status ParseExpiry(const std::string& text, std::chrono::milliseconds& out) {
  constexpr int64_t kMostDays = 36'500;
  const std::string lower = absl::AsciiStrToLower(absl::StrReplaceAll(text, {{" ", ""}}));
  const size_t unit = std::min(lower.find('d'), lower.size());
  const bool in_days = std::string_view("days").starts_with(lower.substr(unit));
  int64_t days = 0;
  if (lower == "never" || (in_days && ParseCount(lower.substr(0, unit), kMostDays, days).ok())) {
    out = std::chrono::days(days);
    return absl::OkStatus();
  }
  if (ParseDuration(text, std::chrono::milliseconds(1), out).ok()) return absl::OkStatus();
  return Expected("whole days such as 90d, a shorter time such as 12h, or never", text);
}

absl::Status ParseAddress(const std::string& text, std::string& out) {
  const size_t colon = text.rfind(':');
  const std::string host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const bool plain = !host.empty() && host.find_first_of(":/, ") == std::string::npos;
  uint32_t port = 0;
  if (colon == std::string::npos || !(bracketed || plain) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port > 65535) {
    return Expected("HOST:PORT, such as 127.0.0.1:8001, 0.0.0.0:8001 or [::]:8001", text);
  }
  out = absl::StrCat(host, ":", port);
  return absl::OkStatus();
}

absl::Status ParsePath(const std::string& text, std::string& out) {
  // An unset shell variable must not turn TLS or tokens off.
  if (text.empty()) return Expected("a path", text);
  out = text;
  return absl::OkStatus();
}

absl::Status ParseWord(const std::string& text, const std::vector<std::string>& words,
                       size_t& out) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (absl::EqualsIgnoreCase(text, words[i])) {
      out = i;
      return absl::OkStatus();
    }
  }
  return Expected(absl::StrCat("one of ", absl::StrJoin(words, ", ")), text);
}

}  // namespace runnel
