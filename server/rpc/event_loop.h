// The workers. Each both polls gRPC and runs batches, so a lone chunk is read, computed and
// answered on one thread, and whatever arrives during a batch becomes the next one.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/scheduling/scheduler.h"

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

// For use while handling an event: completes `tag` on this thread, once no stream is ready or a
// few milliseconds have passed.
void CompleteAfterBatches(void* tag);

// One idle worker at most waits in gRPC, and the others are parked. If all waited there, gRPC would
// wake another to take over the sockets whenever one got a message.
class EventLoop final : private Completion {
 public:
  explicit EventLoop(grpc::CompletionQueue& queue);
  ~EventLoop();

  void Start(Scheduler& scheduler, int threads);
  // Makes an idle worker look for ready streams. Safe to call from any thread.
  void Wake();
  // Shuts the queue down and joins the workers. No call may be left.
  void Stop();

 private:
  void Work();
  // These three return false once the queue has shut down.
  bool Sleep(Clock::time_point& awake_since);
  bool Gather(Clock::time_point& awake_since);
  bool Poll();
  // Returns the time when it stopped.
  Clock::time_point RunBatches(Worker& worker, Clock::time_point start);
  bool Park();
  void Unpark();
  void Complete(bool ok) override;

  grpc::CompletionQueue& queue_;
  Scheduler* scheduler_ = nullptr;
  std::vector<std::thread> threads_;
  // 1 while a worker waits in gRPC.
  std::atomic<int> waiting_ = 0;
  // Whoever sets `waking_` may use the alarm.
  std::atomic<bool> waking_ = false;
  std::unique_ptr<grpc::Alarm> alarm_;

  std::mutex mutex_;
  std::condition_variable unparked_;
  int parked_ = 0;
  // How many of the parked have been told to go on.
  int released_ = 0;
  bool stopped_ = false;
};

}  // namespace runnel
