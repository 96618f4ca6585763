// Answers each chunk with zeros, so that its cost is gRPC's alone.
#include "bench/services/backend.h"

namespace runnel::bench {

Backend MakeBackend(const v1::Model& /*model*/, std::span<char*> /*arguments*/) {
  return [] { return [](const v1::Chunk&, v1::Result&) {}; };
}

}  // namespace runnel::bench
