// gRPC's completion queue, as the workers see it.
#pragma once

#include <atomic>
#include <memory>

#include "server/net/event_source.h"
#include "server/rpc/event_loop.h"

namespace grpc {
class Alarm;
class CompletionQueue;
}  // namespace grpc

namespace runnel {

class CallRegistry;

// Every tag on the queue points to a Completion. No call may be left when it stops.
class GrpcEvents final : public EventSource, private Completion {
 public:
  GrpcEvents(grpc::CompletionQueue& queue, CallRegistry& calls);
  ~GrpcEvents();

  bool Await(absl::FunctionRef<void()> woken) override;
  Polled Poll(bool thorough) override;
  void Interrupt() override;
  void Stop() override;

 private:
  void Complete(bool /*ok*/) override { interrupting_ = false; }

  grpc::CompletionQueue& queue_;
  CallRegistry& calls_;
  // Whoever sets it may use the alarm.
  std::atomic<bool> interrupting_ = false;
  std::unique_ptr<grpc::Alarm> alarm_;
};

}  // namespace runnel
