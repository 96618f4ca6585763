// Accepts the connections of a port. gRPC 1.51's own listener stops for good when one accept
// fails, and neither it nor a later one leaves any file descriptor for the rest of the process.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

#include "server/net/listening_sockets.h"

namespace runnel {

// A connection that would take a reserved descriptor (see DescriptorLimit) is closed at once, so
// that its client tries another replica, unless the port `uses_reserve`. Safe to use from any
// thread.
class Acceptor {
 public:
  // Takes a non-blocking socket, on the acceptor's thread.
  using Handler = std::function<void(int listener, int connection)>;

  Acceptor(ListeningSockets sockets, Handler handler, bool uses_reserve = false);
  ~Acceptor() { Stop(); }

  // Connections are refused from now on, and the handler is not called again.
  void Stop();

  int port() const { return sockets_.port(); }
  // Whether a few connections that came now would be served.
  bool has_room() const;
  int64_t refused() const { return refused_; }

 private:
  void Run();
  // Returns false if it is no use to try again at once.
  bool Accept(int listener);

  const ListeningSockets sockets_;
  const Handler handler_;
  const bool uses_reserve_;
  std::atomic<bool> stopping_ = false;
  // The kernel lacked memory or files for the last connection, which is still waiting.
  std::atomic<bool> failing_ = false;
  std::atomic<int64_t> refused_ = 0;
  std::thread thread_;
};

}  // namespace runnel
