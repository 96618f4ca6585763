// The API of proto/runnel/v1.
#pragma once

#include <memory>

#include "server/rpc/protocol.h"

namespace runnel {

std::unique_ptr<Protocol> NewNativeProtocol(ProtocolHost& host);

}  // namespace runnel
