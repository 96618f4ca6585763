#include "server/web/origin.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>

#include "pipeline/inputs.h"

namespace runnel {
namespace {

bool IsLoopback(const std::string& address) {
  return address.starts_with("127.") || address.starts_with("[::1]:") ||
         absl::StartsWithIgnoreCase(address, "localhost:");
}

}  // namespace

absl::Status CheckOrigin(const HttpRequest& request, const HttpOptions& options, bool is_open) {
  const std::string origin = absl::AsciiStrToLower(std::string(request.Header("origin")));
  const auto fits = [&](const std::string& allowed) { return allowed == origin || allowed == "*"; };
  if (origin.empty() || std::ranges::any_of(options.origins, fits)) return absl::OkStatus();
  // The scheme may differ, since a proxy may have ended TLS.
  const std::string host = absl::AsciiStrToLower(std::string(request.Header("host")));
  if (origin == "http://" + host || origin == "https://" + host) {
    // Any site can point a name of its own at loopback, and then passes for the server's page.
    const std::string name = host.substr(0, host.find(':'));
    const bool is_address =
        name.starts_with('[') || name.find_first_not_of("0123456789.") == std::string::npos;
    if (is_address || name == "localhost" || !is_open || !IsLoopback(options.listen))
      return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(
      "pages of ", Quoted(origin), " may not call this server; allow them with --http-origins"));
}

}  // namespace runnel
