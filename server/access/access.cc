#include "server/access/access.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

namespace runnel {
namespace {

constexpr std::chrono::seconds kRotationCheck{1};

}  // namespace

absl::Status Access::Guard(ServerOptions& server) {
  absl::Status status;
  if (options_.tls.enabled()) status.Update(StartTls(server));
  if (!options_.token_file.empty()) status.Update(StartTokens());
  server.authenticate = [this](const Peer& peer) { return Identify(peer); };
  server.access_changed = [this] { return tokens_changed_.exchange(false); };
  return status;
}

absl::Status Access::StartTls(ServerOptions& server) {
  const TlsFiles& files = options_.tls;
  const auto stamp = [&files] {
    return FileStamp(files.certificate) + FileStamp(files.key) + FileStamp(files.client_ca);
  };
  std::string seen = stamp();
  if (absl::Status status = tls_.Read(files); !status.ok()) return status;
  server.credentials = tls_.Credentials();
  server.http.tls = [this] { return tls_.context(); };
  tls_watcher_.emplace(kRotationCheck, std::move(seen), stamp, [this, &files](bool) {
    if (const absl::Status status = tls_.Read(files); status.ok()) {
      spdlog::info("the TLS files changed");
    } else {
      spdlog::error("the old TLS files stay in use: {}", std::string(status.message()));
    }
  });
  return absl::OkStatus();
}

absl::Status Access::StartTokens() {
  const std::string& path = options_.token_file;
  const auto stamp = [&path] { return FileStamp(path); };
  std::string seen = stamp();
  if (absl::Status status = tokens_.Read(path); !status.ok()) return status;
  if (tokens_.size() == 0) return absl::InvalidArgumentError(path + ": holds no token");
  if (!options_.tls.enabled()) spdlog::warn("without TLS, tokens cross the network in the clear");
  token_watcher_.emplace(kRotationCheck, std::move(seen), stamp, [this, &path](bool) {
    if (const absl::Status status = tokens_.Read(path); status.ok()) {
      tokens_changed_ = true;
      spdlog::info("{} changed; tokens accepted: {}", path, tokens_.size());
    } else {
      spdlog::error("the old tokens stay: {}", std::string(status.message()));
    }
  });
  return absl::OkStatus();
}

absl::StatusOr<std::string> Access::Identify(const Peer& peer) const {
  absl::StatusOr<std::string> caller = std::string();
  if (!options_.token_file.empty()) caller = tokens_.Identify(peer.Header("authorization"));
  if (caller.ok() && !options_.tls.client_ca.empty()) {
    *caller += '\n';
    for (const std::string& name : peer.CertificateNames()) {
      absl::StrAppend(&*caller, name.size(), ":", name);
    }
  }
  return caller;
}

}  // namespace runnel
