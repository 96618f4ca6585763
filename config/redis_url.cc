#include "config/redis_url.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <event2/http.h>

#include <cstdlib>
#include <memory>

namespace runnel {
namespace {

std::string OrEmpty(const char* part) { return part != nullptr ? part : ""; }

std::string PercentDecoded(const std::string& text) {
  size_t size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      evhttp_uridecode(text.c_str(), /*decode_plus=*/0, &size), std::free);
  return {decoded.get(), size};
}

absl::Status Malformed() {
  return absl::InvalidArgumentError(
      "expected memory or redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any of @/?#% "
      "in "
      "the password percent-encoded");
}

}  // namespace

absl::StatusOr<RedisAddress> ParseRedisUrl(const std::string& url) {
  const bool tls = absl::StartsWithIgnoreCase(url, "rediss://");
  const std::unique_ptr<evhttp_uri, void (*)(evhttp_uri*)> uri(evhttp_uri_parse(url.c_str()),
                                                               evhttp_uri_free);
  if (!(tls || absl::StartsWithIgnoreCase(url, "redis://")) || !uri ||
      evhttp_uri_get_query(uri.get()) != nullptr || evhttp_uri_get_fragment(uri.get()) != nullptr) {
    return Malformed();
  }
  RedisAddress address{.tls = tls};
  const std::string host = OrEmpty(evhttp_uri_get_host(uri.get()));
  address.host = std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  if (const int port = evhttp_uri_get_port(uri.get()); port >= 0) address.port = port;
  const std::string path = OrEmpty(evhttp_uri_get_path(uri.get()));
  if (path.size() > 1 && !absl::SimpleAtoi(path.substr(1), &address.database)) return Malformed();
  if (address.host.empty() || address.port == 0 || address.database < 0) return Malformed();

  // With no colon it is a password, as it is to redis-cli.
  const std::string login = OrEmpty(evhttp_uri_get_userinfo(uri.get()));
  const size_t colon = login.find(':');
  if (colon != std::string::npos) address.user = PercentDecoded(login.substr(0, colon));
  address.password = PercentDecoded(login.substr(colon + 1));
  return address;
}

}  // namespace runnel
