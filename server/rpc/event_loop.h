// The workers. Each both polls gRPC and runs batches, so a lone chunk is read, computed and
// answered on one thread, and whatever arrives during a batch becomes the next one.
#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "server/streams/scheduler.h"

namespace grpc {
class Alarm;
class CompletionQueue;
}  // namespace grpc

namespace runnel {

// What every tag on the queue points to.
class Completion {
 public:
  virtual void Complete(bool ok) = 0;

 protected:
  ~Completion() = default;
};

class EventLoop final : private Completion {
 public:
  explicit EventLoop(grpc::CompletionQueue& queue);
  ~EventLoop();

  void Start(Scheduler& scheduler, int threads);
  // Makes a sleeping worker look for ready streams. Safe to call from any thread.
  void Wake();
  // Shuts the queue down and joins the workers. No call may be left.
  void Stop();

 private:
  void Work(Scheduler& scheduler);
  // Both return false once the queue has shut down.
  bool Sleep(Scheduler& scheduler, Clock::time_point& awake_since);
  bool Poll(const Scheduler& scheduler);
  void Complete(bool ok) override;

  grpc::CompletionQueue& queue_;
  std::vector<std::thread> threads_;
  std::atomic<int> sleeping_ = 0;
  // Whoever sets `waking_` may use the alarm.
  std::atomic<bool> waking_ = false;
  std::unique_ptr<grpc::Alarm> alarm_;
};

}  // namespace runnel
