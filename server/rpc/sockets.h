// What the kernel knows of the server's connections, which gRPC does not tell.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

namespace runnel {

struct Connection {
  // Valid only during the visit.
  int socket = -1;
  int peer_port = 0;
  int64_t bytes_received = 0;
  // Since data last went either way. Zero while some has yet to be read.
  std::chrono::milliseconds quiet_for{0};
};

// Visits the process's TCP connections to `port`, by looking at every descriptor. Visits none if
// the process has no descriptor left to look with.
void ForEachConnection(int port, const std::function<void(const Connection&)>& visit);

// From gRPC's name for a peer, such as "ipv4:10.0.0.7:51234". Zero if it has none.
int PeerPort(std::string_view peer);

}  // namespace runnel
