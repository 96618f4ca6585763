#include "server/rpc/event_loop.h"

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <pthread.h>

#include <utility>

namespace runnel {
namespace {

// Reading stops here, so that a flood of messages cannot keep a worker from answering any.
constexpr int kEventsBetweenBatches = 512;
// Short batches run back to back for this long, so that their answers share a write.
constexpr std::chrono::microseconds kBetweenPolls{100};

// A worker runs what its own events make ready, so it need wake no other for that.
thread_local bool handling_event = false;

void Handle(void* tag, bool ok) {
  handling_event = true;
  static_cast<Completion*>(tag)->Complete(ok);
  handling_event = false;
}

}  // namespace

EventLoop::EventLoop(grpc::CompletionQueue& queue)
    : queue_(queue), alarm_(std::make_unique<grpc::Alarm>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::Start(Scheduler& scheduler, int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([&, this] { Work(scheduler); });
}

void EventLoop::Wake() {
  // A read-modify-write, so that either this sees the sleeper or the sleeper sees the work.
  if (handling_event || sleeping_.fetch_add(0) == 0 || waking_.exchange(true)) return;
  alarm_->Set(&queue_, gpr_time_0(GPR_CLOCK_MONOTONIC), static_cast<Completion*>(this));
}

void EventLoop::Complete(bool /*ok*/) { waking_ = false; }

void EventLoop::Stop() {
  // Takes the alarm for good, since none may be set on a queue that has shut down.
  while (waking_.exchange(true)) std::this_thread::yield();
  queue_.Shutdown();
  for (std::thread& thread : threads_) thread.join();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) Handle(tag, ok);
}

void EventLoop::Work(Scheduler& scheduler) {
  pthread_setname_np(pthread_self(), "runnel-worker");
  Worker worker(scheduler);
  Clock::time_point awake_since = Clock::now();
  while (Sleep(scheduler, awake_since) && Poll(scheduler)) {
    const Clock::time_point polled = Clock::now();
    Clock::time_point now = polled;
    while (now - polled < kBetweenPolls && scheduler.ready() > 0 && worker.RunBatch()) {
      now = Clock::now();
    }
    scheduler.statistics().CountBusy(now - std::exchange(awake_since, now));
  }
}

bool EventLoop::Sleep(Scheduler& scheduler, Clock::time_point& awake_since) {
  if (scheduler.ready() > 0) return true;
  ++sleeping_;
  void* tag = nullptr;
  bool ok = false;
  const bool open = scheduler.ready() > 0 || queue_.Next(&tag, &ok);
  --sleeping_;
  awake_since = Clock::now();
  if (tag != nullptr) Handle(tag, ok);
  return open;
}

bool EventLoop::Poll(const Scheduler& scheduler) {
  // With nothing to run, sleeping finds the next event for one system call less.
  for (int i = 0; i < kEventsBetweenBatches && scheduler.ready() > 0; ++i) {
    void* tag = nullptr;
    bool ok = false;
    const auto result = queue_.AsyncNext(&tag, &ok, gpr_time_0(GPR_CLOCK_MONOTONIC));
    if (result != grpc::CompletionQueue::GOT_EVENT) return result == grpc::CompletionQueue::TIMEOUT;
    Handle(tag, ok);
  }
  return true;
}

}  // namespace runnel
