// KeyService of proto/runnel/v1.
#pragma once

#include <chrono>

#include "server/rpc/protocol.h"

namespace runnel {

class RecordStore;

// With a null `store`, keys live in this process alone. A store must outlive the server. A key
// that is not written for `expiry` is forgotten, unless that is zero.
ProtocolFactory KeyProtocol(RecordStore* store, std::chrono::milliseconds expiry);

}  // namespace runnel
