// The server: its ports, the workers, health checks, and the protocols over one scheduler.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/catalog/catalog.h"
#include "server/rpc/protocol.h"
#include "server/scheduling/limits.h"
#include "server/scheduling/statistics.h"

namespace grpc {
class ServerCredentials;
}

namespace runnel {

class HttpPort;

struct ServerOptions {
  // Port 0 picks a free one.
  std::string listen = "127.0.0.1:8001";
  // Zero follows the CPUs and the CPU quota that the process has.
  int threads = 0;
  Limits limits;
  // The one that models were loaded under. Null makes one from `limits`.
  std::shared_ptr<MemoryBudget> memory;
  // How long a drain serves the streams that no other replica takes, and waits for slow readers.
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(20);
  // How long checkpoints still find a replaced model after its last stream has ended.
  std::chrono::milliseconds keep_replaced = std::chrono::hours(1);
  // A silent peer is pinged after this long, and dropped if it stays silent as long again.
  std::chrono::milliseconds keepalive = std::chrono::seconds(30);
  // Null means no TLS.
  std::shared_ptr<grpc::ServerCredentials> credentials;
  // Null admits everyone.
  Authenticator authenticate;
  // Asked once a second: whether `authenticate` may now refuse callers that it has admitted. If so,
  // their calls end. May be null.
  std::function<bool()> access_changed;
  // The callers who may list everyone's streams, as in NamesOfCaller.
  std::vector<std::string> operators;
  HttpOptions http;
  // Served beside the native API, health checking and reflection.
  std::vector<ProtocolFactory> protocols;
};

// What the probes tell: whether a client that connected now would be served, and if not, why. Only
// a server that is stuck needs a restart.
enum class Condition : uint8_t { kReady, kDraining, kOutOfDescriptors, kStuck };

constexpr const char* NameOf(Condition condition) {
  constexpr std::array kNames = {"ready", "draining", "out of file descriptors", "workers stuck"};
  return kNames[static_cast<size_t>(condition)];
}

// Keeps gRPC from holding megabytes for each connection that has had a burst. Call it before any
// thread starts, and before gRPC is used.
void BoundGrpcReadBuffers();

// Safe to use from any thread.
class Server {
 public:
  // Serves until Drain. `catalog` must outlive the server, and may change meanwhile.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options,
                                                       const Catalog& catalog);
  // Drains, if that has not been done.
  virtual ~Server() = default;

  // Turns readiness off, refuses new streams, and asks the others to leave. Those still here at the
  // drain timeout get their checkpoints. Returns when every call has ended, or seconds after that.
  virtual void Drain() = 0;

  virtual int port() const = 0;
  // Null without one.
  virtual const HttpPort* http() const = 0;
  virtual int threads() const = 0;
  virtual Condition condition() const = 0;
  // For lack of file descriptors, or on the HTTP port of memory.
  virtual int64_t connections_refused() const = 0;
  virtual const Statistics& statistics() const = 0;
  virtual MemoryBudget& memory() const = 0;
  virtual const Limits& limits() const = 0;
};

}  // namespace runnel
