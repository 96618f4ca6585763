// gRPC's standard health service.
#pragma once

#include <memory>

#include "server/rpc/protocol.h"

namespace runnel {

// The service "liveness" is SERVING while workers answer. The server as a whole ("") and each of
// its APIs is SERVING until a drain. Neither needs a token. gRPC's own implementation is not used
// because it runs on the callback API: see Protocol.
std::unique_ptr<Protocol> NewHealthProtocol(ProtocolHost& host);

}  // namespace runnel
