// Decides who may call the server, and tells callers apart.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <optional>
#include <string>

#include "server/access/options.h"
#include "server/access/tls.h"
#include "server/access/tokens.h"
#include "server/files/watcher.h"
#include "server/server.h"

namespace runnel {

// Follows its files as they rotate. Must outlive the server.
class Access {
 public:
  explicit Access(AccessOptions options) : options_(std::move(options)) {}

  // Reads the files, and sets what `server` needs to check its callers. Call once.
  absl::Status Guard(ServerOptions& server);

 private:
  absl::Status StartTls(ServerOptions& server);
  absl::Status StartTokens();
  absl::StatusOr<std::string> Identify(const Peer& peer) const;

  const AccessOptions options_;
  Tls tls_;
  Tokens tokens_;
  std::atomic<bool> tokens_changed_ = false;
  std::optional<Watcher> tls_watcher_;
  std::optional<Watcher> token_watcher_;
};

}  // namespace runnel
