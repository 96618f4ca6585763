#pragma once

#include "server/rpc/protocol.h"
#include "server/triton/inference.h"

namespace runnel::triton {

// Runs a request that belongs to no sequence, from the initial state, and finishes it. For a model
// with state, each row of a batch is a stream of its own. Call with no lock held.
void RunOnce(ProtocolHost& host, Inference& inference);

}  // namespace runnel::triton
