// The Open Inference Protocol with Triton's sequences, as an adapter over the stream layer.
#pragma once

#include "server/rpc/protocol.h"

namespace runnel {

class SequenceStore;

// With a null `store`, sequences live in this process alone. A store must outlive the server.
ProtocolFactory TritonProtocol(SequenceStore* store);

}  // namespace runnel
