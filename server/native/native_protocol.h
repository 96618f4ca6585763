// The API of proto/runnel/v1.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/rpc/protocol.h"

namespace runnel {

std::unique_ptr<Protocol> NewNativeProtocol(ProtocolHost& host, std::vector<std::string> operators);

}  // namespace runnel
