// A sequence that any replica can serve, through the shared store.
//
// A unary request reads the record, runs, and writes the new state before it answers. The write
// names the record that was read, so of two replicas only one can advance the sequence.
//
// A streaming call keeps the state in memory. Before it runs anything it marks the record as held,
// which also erases the stored state: after a crash there is no older one to go on from. The state
// is written back when the call ends, the stream is idle, or the server drains. A start takes the
// record from a replica that holds it, and is answered once that one has let go.
#pragma once

#include <memory>
#include <string>

#include "server/triton/sequence.h"

namespace runnel {
class SequenceStore;
}

namespace runnel::triton {

std::shared_ptr<Sequence> NewSharedSequence(ProtocolHost& host, SequenceTable& table,
                                            std::string key, SequenceStore& store);

}  // namespace runnel::triton
