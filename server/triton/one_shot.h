#pragma once

#include "server/rpc/protocol.h"
#include "server/triton/inference.h"

namespace runnel::triton {

// Runs a request that belongs to no sequence, and finishes it. A model that remembers is refused,
// since it would start anew each time. Call with no lock held.
void RunOnce(ProtocolHost& host, Inference& inference);

}  // namespace runnel::triton
