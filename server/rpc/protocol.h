// How a wire protocol plugs into the server.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "server/catalog/catalog.h"
#include "server/http/options.h"
#include "server/http/routes.h"
#include "server/rpc/peer.h"
#include "server/scheduling/scheduler.h"

namespace grpc {
class ServerCompletionQueue;
class Service;
}  // namespace grpc

namespace runnel {

class CallRegistry;

// Returns who is calling, or why they may not. Called on workers, so it must not block.
using Authenticator = std::function<absl::StatusOr<std::string>(const Peer&)>;

// What the server lends its protocols. It outlives them and their calls.
struct ProtocolHost {
  const Catalog& catalog;
  Scheduler& scheduler;
  // Polled by the workers. Use it through UnaryCall and BidiCall.
  grpc::ServerCompletionQueue& queue;
  CallRegistry& calls;
  // Never null. A Call asks it by itself; a synchronous method must do so first.
  Authenticator authenticate;
  int workers = 1;
  HttpOptions http;
  // Protocols add theirs as they are made.
  HttpRoutes routes;
  // No new stream opens. Those that no other replica can take go on.
  std::atomic<bool> draining = false;
  // The drain's last moments: no stream goes on.
  std::atomic<bool> stopping = false;
};

inline absl::Status ServerDraining() {
  return absl::UnavailableError("the server is draining; call another replica");
}

// Methods that run chunks are asynchronous, and the others synchronous. Avoid gRPC's callback API:
// its threads poll the sockets too, which costs every chunk a hand-off.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // Null for one that has only routes.
  virtual grpc::Service* service() { return nullptr; }
  // Starts accepting asynchronous calls, once the server is up.
  virtual void Start() {}
  // Called once `draining` is set, and again once `stopping` is, before streams are ended: the time
  // to hand the scheduler the requests that are still queued here. May block until `deadline`.
  virtual void BeforeStreamsEnd(Clock::time_point /*deadline*/) {}
  // Called in a drain, once every stream has ended: the time to finish storing them. May block
  // until `deadline`. The workers are still running.
  virtual void FinishDrain(Clock::time_point /*deadline*/) {}
};

using ProtocolFactory = std::function<std::unique_ptr<Protocol>(ProtocolHost&)>;

}  // namespace runnel
