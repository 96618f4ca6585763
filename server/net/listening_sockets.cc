#include "server/net/listening_sockets.h"

#include <absl/strings/strip.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <memory>
#include <set>
#include <system_error>

namespace runnel {
namespace {

constexpr int kUnknownHost = -1;

void SetSocketOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof(value));
}

// Returns a socket and leaves in `port` the one that it got, or -1 with the cause in errno.
int ListenOn(const addrinfo& address, int& port) {
  // The port is at the same place in an IPv4 address.
  in_port_t& port_field = reinterpret_cast<sockaddr_in6*>(address.ai_addr)->sin6_port;
  port_field = htons(port);
  const int listener = socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listener < 0) return -1;
  SetSocketOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.ai_family == AF_INET6) SetSocketOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  socklen_t size = address.ai_addrlen;
  // The kernel cuts the backlog down to net.core.somaxconn.
  if (bind(listener, address.ai_addr, size) != 0 || listen(listener, INT_MAX) != 0 ||
      getsockname(listener, address.ai_addr, &size) != 0) {
    const int cause = errno;
    close(listener);
    errno = cause;
    return -1;
  }
  port = ntohs(port_field);
  return listener;
}

}  // namespace

absl::StatusOr<ListeningSockets> ListeningSockets::Bind(const std::string& address,
                                                        const char* flag) {
  const size_t colon = address.rfind(':');
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]"));
  ListeningSockets sockets;
  sockets.port_ = std::stoi(address.substr(colon + 1));
  const bool everywhere = host == "0.0.0.0" || host == "::";
  int cause = sockets.Add(everywhere ? "::" : host);
  if (everywhere && cause != 0 && cause != EADDRINUSE) cause = sockets.Add("0.0.0.0");
  if (cause == 0) return sockets;
  const std::string why =
      cause == kUnknownHost ? "unknown host" : std::generic_category().message(cause);
  return absl::UnavailableError("cannot listen on " + address + " (" + why +
                                "); choose another address with " + flag);
}

ListeningSockets::~ListeningSockets() {
  for (const int descriptor : descriptors_) close(descriptor);
}

void ListeningSockets::SetOption(int level, int name, int value) const {
  for (const int descriptor : descriptors_) SetSocketOption(descriptor, level, name, value);
}

int ListeningSockets::Add(const std::string& host) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return kUnknownHost;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // A hosts file may list an address twice.
  std::set<std::string> seen;
  int cause = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    const auto* bytes = reinterpret_cast<const char*>(each->ai_addr);
    if (!seen.emplace(bytes, each->ai_addrlen).second) continue;
    if (const int listener = ListenOn(*each, port_); listener >= 0) {
      descriptors_.push_back(listener);
    } else if (cause = errno; cause == EADDRINUSE) {
      return cause;
    }
  }
  return descriptors_.empty() ? cause : 0;
}

}  // namespace runnel
