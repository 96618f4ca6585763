#include "server/rpc/grpc_events.h"

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <thread>

#include "server/rpc/call.h"

namespace runnel {

GrpcEvents::GrpcEvents(grpc::CompletionQueue& queue, CallRegistry& calls)
    : queue_(queue), calls_(calls), alarm_(std::make_unique<grpc::Alarm>()) {}

GrpcEvents::~GrpcEvents() = default;

bool GrpcEvents::Await(absl::FunctionRef<void()> woken) {
  void* tag = nullptr;
  bool ok = false;
  const bool open = queue_.Next(&tag, &ok);
  woken();
  if (open) static_cast<Completion*>(tag)->Complete(ok);
  return open;
}

EventSource::Polled GrpcEvents::Poll(bool thorough) {
  // One timeout does not show that the sockets are quiet: gRPC skips reading them once after any
  // operation that completed outside a poll, as each batch's writes do. And each try reads one
  // socket, which may hold only a window update. After a batch those come in a row, up to one from
  // each connection in it: 16 calls get 4 tries, and 500 get 64.
  constexpr int64_t kCallsForATry = 8;
  constexpr int64_t kMostTries = 128;
  const int64_t tries =
      thorough ? std::min(2 + calls_.in_progress() / kCallsForATry, kMostTries) : 2;
  for (int timeouts = 0; timeouts < tries; ++timeouts) {
    void* tag = nullptr;
    bool ok = false;
    const auto result = queue_.AsyncNext(&tag, &ok, gpr_time_0(GPR_CLOCK_MONOTONIC));
    if (result == grpc::CompletionQueue::SHUTDOWN) return Polled::kStopped;
    if (result == grpc::CompletionQueue::TIMEOUT) continue;
    static_cast<Completion*>(tag)->Complete(ok);
    return Polled::kEvent;
  }
  return Polled::kNothing;
}

void GrpcEvents::Interrupt() {
  if (interrupting_.exchange(true)) return;
  alarm_->Set(&queue_, gpr_time_0(GPR_CLOCK_MONOTONIC), static_cast<Completion*>(this));
}

void GrpcEvents::Stop() {
  // Takes the alarm for good, since none may be set on a queue that has shut down.
  while (interrupting_.exchange(true)) std::this_thread::yield();
  queue_.Shutdown();
}

}  // namespace runnel
