#include "server/http/url.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <boost/url/pct_string_view.hpp>
#include <utility>
#include <vector>

namespace runnel {

std::optional<std::string> PercentDecoded(std::string_view text, bool plus_is_space) {
  const auto escaped = boost::urls::make_pct_string_view(text);
  if (!escaped) return std::nullopt;
  boost::urls::encoding_opts options;
  options.space_as_plus = plus_is_space;
  return escaped->decode(options);
}

bool ReadTarget(std::string_view target, HttpRequest& request) {
  // A request that was meant for a proxy names the host too.
  if (target.starts_with("http://") || target.starts_with("https://")) {
    target.remove_prefix(std::min(target.find('/', target.find("//") + 2), target.size()));
  }
  if (!target.starts_with('/') || !PercentDecoded(target)) return false;
  using Halves = std::pair<std::string, std::string>;
  const Halves halves = absl::StrSplit(std::string(target), absl::MaxSplits('?', 1));
  const auto parts = [](const std::string& text, char separator) -> std::vector<std::string> {
    return absl::StrSplit(text, separator, absl::SkipEmpty());
  };
  for (const std::string& segment : parts(halves.first, '/')) {
    request.path.push_back(PercentDecoded(segment).value_or(""));
  }
  for (const std::string& parameter : parts(halves.second, '&')) {
    const Halves pair = absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    request.query.emplace_back(PercentDecoded(pair.first, true).value_or(""),
                               PercentDecoded(pair.second, true).value_or(""));
  }
  return true;
}

}  // namespace runnel
