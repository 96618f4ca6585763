// TLS on a socket to Redis. hiredis has its own only in some builds, and not in Debian 12's or
// conda-forge's; nor does that check the host's name.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string_view>

#include "server/store/options.h"

struct ssl_st;

namespace runnel {

// For one thread at a time. The socket blocks, with timeouts, and must outlive it.
class RedisTls {
 public:
  // Checks the certificate, and that it is for the address's host. FAILED_PRECONDITION means that
  // the settings are wrong. All other errors, here and below, are UNAVAILABLE.
  static absl::StatusOr<RedisTls> Start(const StoreOptions& options, int socket);

  absl::Status Write(std::string_view bytes);
  // Returns the part of `buffer` that it filled, which is not empty.
  absl::StatusOr<std::span<char>> Read(std::span<char> buffer);

 private:
  explicit RedisTls(ssl_st* session);

  // Of a call that returned `result`.
  absl::Status Failure(int result) const;

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
};

}  // namespace runnel
