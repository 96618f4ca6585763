// One HTTP port and its connections. It has no threads for them: its owner lends it some.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "server/http/handler.h"
#include "server/http/options.h"
#include "server/net/event_source.h"
#include "server/net/listening_sockets.h"

namespace runnel {

struct HttpPortOptions {
  HttpService service;
  TlsSource tls;
  std::chrono::milliseconds timeout = HttpOptions().timeout;
  // A silent WebSocket is pinged after this long, and dropped if it stays silent as long again.
  std::chrono::milliseconds keepalive = std::chrono::seconds(30);
  // Whether a connection that comes now may stay. Null means that all may.
  std::function<bool()> has_room;
  // For HttpLink::Offload.
  int side_threads = 0;
  // A probe must always get in. So each connection has one request and may take a reserved
  // descriptor, and in a crowd the oldest makes way.
  bool for_probes = false;
};

struct HttpCounts {
  std::atomic<int64_t> connections = 0;
  std::atomic<int64_t> websockets = 0;
  // By code.
  std::array<std::atomic<int64_t>, 600> responses{};
};

// Safe to use from any thread. No thread may be in it when it is destroyed.
class HttpPort : public EventSource {
 public:
  static std::unique_ptr<HttpPort> Create(HttpPortOptions options);
  virtual ~HttpPort() = default;

  // Call once at most.
  virtual void Listen(ListeningSockets sockets) = 0;
  // Takes a connected socket.
  virtual void Adopt(int socket) = 0;
  // Stops listening, and closes every connection. Needs the port's threads.
  virtual void Close() = 0;

  // These two need Listen.
  virtual int port() const = 0;
  virtual int64_t connections_refused() const = 0;
  virtual const HttpCounts& counts() const = 0;
  // Whether its threads have lately taken events.
  virtual bool alive() const = 0;
};

}  // namespace runnel
