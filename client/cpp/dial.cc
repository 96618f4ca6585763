#include "client/cpp/dial.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <netdb.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "client/cpp/wire.h"

namespace runnel::client {
namespace {

constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";
constexpr int kConnectTimeoutMs = 3'000;
// A server whose machine has gone closes no connection, so only a ping finds out.
constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 10'000;

struct HostAndPort {
  std::string host;
  std::string port;
};

absl::StatusOr<HostAndPort> Split(const std::string& name) {
  const size_t colon = name.rfind(':');
  HostAndPort parts = {name.substr(0, colon), name.substr(colon + 1)};
  const bool bracketed = parts.host.starts_with('[') && parts.host.ends_with(']');
  if (bracketed) parts.host = parts.host.substr(1, parts.host.size() - 2);
  int port = 0;
  if (colon == std::string::npos || parts.host.empty() || !absl::SimpleAtoi(parts.port, &port) ||
      port < 1 || port > 65535 || (!bracketed && absl::StrContains(parts.host, ':'))) {
    return absl::InvalidArgumentError("expected HOST:PORT, but got '" + name + "'");
  }
  return parts;
}

absl::Status ResolveOne(const std::string& name, std::vector<Address>& addresses) {
  const absl::StatusOr<HostAndPort> parts = Split(name);
  if (!parts.ok()) return parts.status();
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(parts->host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(absl::StrCat("cannot resolve ", name, ": ", gai_strerror(error)));
  }
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    char host[NI_MAXHOST] = {};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof(host), nullptr, 0, NI_NUMERICHOST);
    addresses.push_back({entry->ai_family == AF_INET6 ? absl::StrCat("[", host, "]:", parts->port)
                                                      : absl::StrCat(host, ":", parts->port),
                         name});
  }
  freeaddrinfo(found);
  return absl::OkStatus();
}

// Leaves `contents` empty if no file is named.
absl::Status ReadIfNamed(const std::string& path, std::string& contents) {
  if (path.empty()) return absl::OkStatus();
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + path);
  contents = (std::ostringstream() << file.rdbuf()).str();
  return contents.empty() ? absl::InvalidArgumentError(path + " is empty") : absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ClientOptions& options) {
  if (!options.tls && options.ca_file.empty() && options.certificate_file.empty() &&
      options.server_name.empty()) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions pem;
  absl::Status status = ReadIfNamed(options.ca_file, pem.pem_root_certs);
  status.Update(ReadIfNamed(options.certificate_file, pem.pem_cert_chain));
  status.Update(ReadIfNamed(options.key_file, pem.pem_private_key));
  if (!status.ok()) return status;
  return grpc::SslCredentials(pem);
}

}  // namespace

absl::Status CheckOptions(const ClientOptions& options) {
  if (options.addresses.empty()) return absl::InvalidArgumentError("no address was given");
  if (options.connections < 1) return absl::InvalidArgumentError("connections must be above 0");
  if (options.silence_timeout.count() <= 0) {
    return absl::InvalidArgumentError("silence_timeout must be above 0");
  }
  if (options.certificate_file.empty() != options.key_file.empty()) {
    return absl::InvalidArgumentError("a client certificate and its key go together");
  }
  absl::Status status;
  for (const std::string& name : options.addresses) status.Update(Split(name).status());
  return status;
}

absl::StatusOr<std::vector<Address>> Resolve(const std::vector<std::string>& names) {
  std::vector<Address> addresses;
  absl::Status status;
  for (const std::string& name : names) status.Update(ResolveOne(name, addresses));
  if (addresses.empty()) return status;
  return addresses;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const Address& address,
                                                    const ClientOptions& options) {
  const auto credentials = Credentials(options);
  if (!credentials.ok()) return credentials.status();
  grpc::ChannelArguments arguments;
  // The authority is also the name that the server's certificate is checked against.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY,
                      options.server_name.empty() ? address.authority : options.server_name);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // `no_proxy` lists names, which a numeric address would never match.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Despite its name, this is the time that a connection attempt is given.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt("grpc.http2.ping_timeout_ms", kPingTimeoutMs);  // The same, in newer gRPC.
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(
      (address.socket.starts_with('[') ? "ipv6:" : "ipv4:") + address.socket, *credentials,
      arguments);
}

absl::Status Authorize(const ClientOptions& options, grpc::ClientContext& context) {
  std::string token;
  absl::Status status = ReadIfNamed(options.token_file, token);
  if (token.empty()) return status;
  token = std::string(absl::StripAsciiWhitespace(absl::StripPrefix(token, kByteOrderMark)));
  // gRPC aborts the process on a header that is not printable ASCII.
  if (token.empty() || !std::all_of(token.begin(), token.end(), absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(options.token_file +
                                      " must hold one token, in printable ASCII");
  }
  context.AddMetadata("authorization", "Bearer " + token);
  return absl::OkStatus();
}

absl::Status FromGrpc(const grpc::Status& status, const Address& address) {
  const bool unavailable = status.error_code() == grpc::StatusCode::UNAVAILABLE;
  return FromWire(status.error_code(),
                  (unavailable ? address.authority + ": " : "") + status.error_message());
}

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsResourceExhausted(status) ||
         absl::IsCancelled(status) || absl::IsInternal(status) || absl::IsUnknown(status);
}

}  // namespace runnel::client
