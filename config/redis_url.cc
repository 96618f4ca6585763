#include "config/redis_url.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <boost/url/parse.hpp>

namespace runnel {
namespace {

absl::Status Malformed() {
  return absl::InvalidArgumentError(
      "expected memory or redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any of @/?#% "
      "in the password percent-encoded");
}

}  // namespace

absl::StatusOr<RedisAddress> ParseRedisUrl(const std::string& url) {
  const bool tls = absl::StartsWithIgnoreCase(url, "rediss://");
  const auto uri = boost::urls::parse_uri(url);
  if (!(tls || absl::StartsWithIgnoreCase(url, "redis://")) || !uri || uri->has_query() ||
      uri->has_fragment()) {
    return Malformed();
  }
  RedisAddress address{.tls = tls};
  address.host = uri->host_address();
  // Zero if it is too large.
  if (!uri->port().empty()) address.port = uri->port_number();
  const std::string path = uri->path();
  if (path.size() > 1 && !absl::SimpleAtoi(path.substr(1), &address.database)) return Malformed();
  if (address.host.empty() || address.port == 0 || address.database < 0) return Malformed();

  // With no colon it is a password, as it is to redis-cli.
  if (uri->has_password()) address.user = uri->user();
  address.password = uri->has_password() ? uri->password() : uri->user();
  return address;
}

}  // namespace runnel
