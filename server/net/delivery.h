#pragma once

#include <cstdint>

namespace runnel {

// All that a TCP socket's peer has acknowledged. A write shows much less: it ends once the kernel
// has the bytes, and the kernel holds megabytes.
int64_t BytesDelivered(int socket);

}  // namespace runnel
