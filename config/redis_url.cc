#include "config/redis_url.h"

#include <absl/strings/numbers.h>

#include <cstdint>
#include <optional>
#include <regex>

#include "server/http/url.h"

namespace runnel {
namespace {

absl::Status Malformed() {
  return absl::InvalidArgumentError(
      "expected memory or redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any of @/?#% "
      "in the password percent-encoded");
}

}  // namespace

absl::StatusOr<RedisAddress> ParseRedisUrl(const std::string& url) {
  // Boost 1.81's parser refuses a host such as 10.0.0.1.example, and lets a port wrap around.
  static const std::regex kUrl(
      R"(redis(s?)://(?:([^@/?#\s]*)@)?(?:\[([\w:.]+)\]|([\w.~-]+))(?::(\d+)?)?(?:/(\d+)?)?)",
      std::regex::icase);
  std::smatch parts;
  if (!std::regex_match(url, parts, kUrl)) return Malformed();
  RedisAddress address{.tls = parts[1].length() > 0};
  address.host = parts[3].str() + parts[4].str();
  if ((parts[5].matched && !absl::SimpleAtoi(parts[5].str(), &address.port)) ||
      (parts[6].matched && !absl::SimpleAtoi(parts[6].str(), &address.database)) ||
      address.port == 0 || address.port > UINT16_MAX) {
    return Malformed();
  }

  // With no colon it is a password, as it is to redis-cli.
  const std::string login = parts[2];
  const size_t colon = login.find(':');
  const std::optional<std::string> user =
      PercentDecoded(colon != std::string::npos ? login.substr(0, colon) : "");
  const std::optional<std::string> password = PercentDecoded(login.substr(colon + 1));
  if (!user || !password) return Malformed();
  address.user = *user;
  address.password = *password;
  return address;
}

}  // namespace runnel
