#include "server/rpc/grpc_events.h"

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <thread>

namespace runnel {

GrpcEvents::GrpcEvents(grpc::CompletionQueue& queue)
    : queue_(queue), alarm_(std::make_unique<grpc::Alarm>()) {}

GrpcEvents::~GrpcEvents() = default;

bool GrpcEvents::Await(absl::FunctionRef<void()> woken) {
  void* tag = nullptr;
  bool ok = false;
  const bool open = queue_.Next(&tag, &ok);
  woken();
  if (open) static_cast<Completion*>(tag)->Complete(ok);
  return open;
}

EventSource::Polled GrpcEvents::Poll() {
  // One timeout does not show that the sockets are quiet: gRPC skips reading them once after any
  // operation that completed outside a poll, as each batch's writes do.
  for (int timeouts = 0; timeouts < 2; ++timeouts) {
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
