// What the kernel knows of the process's connections, which gRPC does not tell.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace runnel {

// The bytes that have come on the TCP connections, by the peer's port. Looks at every descriptor.
// Empty if the process has none left to look with.
std::map<int, int64_t> BytesReceivedByPeerPort();

// From gRPC's name for a peer, such as "ipv4:10.0.0.7:51234". Zero if it has none.
int PeerPort(std::string_view peer);

}  // namespace runnel
