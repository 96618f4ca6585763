// What a peer service does with a chunk. peer_service.cc holds the gRPC server that they share.
#pragma once

#include <functional>
#include <span>

#include "runnel/v1/runnel.pb.h"

namespace runnel::bench {

// For one stream. `result` comes with its outputs named, shaped and sized.
using ChunkHandler = std::function<void(const v1::Chunk& chunk, v1::Result& result)>;
// Called from any thread, once for each stream.
using Backend = std::function<ChunkHandler()>;

// `model` outlives the backend.
Backend MakeBackend(const v1::Model& model, std::span<char*> arguments);

}  // namespace runnel::bench
