// The routes of the HTTP port, but for Triton's: the page, /v1/models, /v1/stream and /v1/run.
#pragma once

#include <memory>

#include "server/rpc/protocol.h"

namespace runnel {

std::unique_ptr<Protocol> NewWebProtocol(ProtocolHost& host);

}  // namespace runnel
