// From names to addresses, and from an address to a channel with its credentials.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "client/cpp/client.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace runnel::client {

struct Address {
  // Numeric, such as "10.0.0.7:8001" or "[::1]:8001".
  std::string socket;
  // The HOST:PORT that it came from.
  std::string authority;
};

absl::Status CheckOptions(const ClientOptions& options);

// Waits for the system's resolver. Fails only if no name resolves.
absl::StatusOr<std::vector<Address>> Resolve(const std::vector<std::string>& names);

// A channel with a connection of its own, and the credentials that the files hold now.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const Address& address,
                                                    const ClientOptions& options);
// Adds the token that the file holds now.
absl::Status Authorize(const ClientOptions& options, grpc::ClientContext& context);

// Names the server where the fault may be its own.
absl::Status FromGrpc(const grpc::Status& status, const Address& address);
// Whether another attempt, or another server, may do better.
bool IsTransient(const absl::Status& status);

}  // namespace runnel::client
