#include "server/rpc/event_loop.h"

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <pthread.h>

#include <utility>

#include "server/rpc/busy_meter.h"

namespace runnel {
namespace {

// Reading stops here, so that a flood of messages cannot keep a worker from answering any.
constexpr int kEventsBetweenBatches = 512;
constexpr int64_t kBytesBetweenBatches = int64_t{2} << 20;
// Short batches run back to back for this long, so that their answers share a write.
constexpr std::chrono::microseconds kBetweenPolls{100};
// While batches take longer than this, it is worth waking a worker to read meanwhile.
constexpr std::chrono::microseconds kLongBatch{50};
constexpr std::chrono::milliseconds kLongestDeferral{5};

// A worker runs what its own events make ready, so it need wake no other for that.
thread_local bool handling_event = false;
thread_local std::vector<void*> after_batches;

void Handle(void* tag, bool ok) {
  handling_event = true;
  static_cast<Completion*>(tag)->Complete(ok);
  handling_event = false;
}

void CompleteDeferred() {
  for (void* tag : after_batches) Handle(tag, true);
  after_batches.clear();
}

}  // namespace

void CompleteAfterBatches(void* tag) { after_batches.push_back(tag); }

EventLoop::EventLoop(grpc::CompletionQueue& queue)
    : queue_(queue), alarm_(std::make_unique<grpc::Alarm>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::Start(Scheduler& scheduler, int threads) {
  scheduler_ = &scheduler;
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

void EventLoop::Wake() {
  if (handling_event) return;
  // A read-modify-write, so that either this sees the waiter or the waiter sees the work.
  if (waiting_.fetch_add(0) == 0) return Unpark();
  if (waking_.exchange(true)) return;
  alarm_->Set(&queue_, gpr_time_0(GPR_CLOCK_MONOTONIC), static_cast<Completion*>(this));
}

void EventLoop::Complete(bool /*ok*/) { waking_ = false; }

void EventLoop::Stop() {
  // Takes the alarm for good, since none may be set on a queue that has shut down.
  while (waking_.exchange(true)) std::this_thread::yield();
  queue_.Shutdown();
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  unparked_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) Handle(tag, ok);
}

void EventLoop::Work() {
  pthread_setname_np(pthread_self(), "runnel-worker");
  Worker worker(*scheduler_);
  Statistics& statistics = scheduler_->statistics();
  BusyMeter busy(statistics);
  Clock::time_point awake_since = Clock::now();
  Clock::time_point caught_up = awake_since;
  Clock::duration last_batches{0};
  while (true) {
    const bool idle = scheduler_->ready() == 0;
    // Another worker may have taken what was ready.
    if (idle) CompleteDeferred();
    if (idle && !Sleep(awake_since)) return;
    // When every stream has just become ready, there is nothing more to gather for the batch.
    const bool complete = idle && scheduler_->ready() >= statistics.streams_open;
    if (!complete && !Poll()) return;
    if (idle && !complete && scheduler_->ready() > 0 && !Gather(awake_since)) return;

    const Clock::time_point start = Clock::now();
    Clock::time_point end = start;
    if (scheduler_->ready() > 0) {
      if (last_batches > kLongBatch && statistics.streams_open > 1 && waiting_ == 0) Unpark();
      end = RunBatches(worker, start);
      last_batches = end - start;
    }
    if (scheduler_->ready() == 0 || end - caught_up >= kLongestDeferral) {
      CompleteDeferred();
      caught_up = end;
    }
    busy.Add(std::exchange(awake_since, end), end);
  }
}

bool EventLoop::Sleep(Clock::time_point& awake_since) {
  void* tag = nullptr;
  bool ok = false;
  bool open = true;
  if (waiting_.exchange(1) == 1) {
    open = Park();
  } else {
    open = scheduler_->ready() > 0 || queue_.Next(&tag, &ok);
    waiting_ = 0;
  }
  awake_since = Clock::now();
  if (tag != nullptr) Handle(tag, ok);
  return open;
}

bool EventLoop::Gather(Clock::time_point& awake_since) {
  const Clock::time_point start = scheduler_->NextBatchStart();
  const Clock::time_point now = Clock::now();
  if (start <= now) return true;
  // Not in gRPC, which would wake for each message. Meanwhile they collect in the sockets.
  std::this_thread::sleep_until(start);
  awake_since += Clock::now() - now;
  return Poll();
}

bool EventLoop::Poll() {
  // One timeout does not show that the sockets are quiet: gRPC skips reading them once after any
  // operation that completed outside a poll, as each batch's writes do.
  int timeouts = 0;
  const Counter& queued_bytes = scheduler_->statistics().queued_bytes;
  const int64_t most_bytes = queued_bytes + kBytesBetweenBatches;
  // With nothing to run, sleeping finds the next event for one system call less.
  for (int i = 0; i < kEventsBetweenBatches && timeouts < 2 && scheduler_->ready() > 0; ++i) {
    void* tag = nullptr;
    bool ok = false;
    const auto result = queue_.AsyncNext(&tag, &ok, gpr_time_0(GPR_CLOCK_MONOTONIC));
    if (result == grpc::CompletionQueue::SHUTDOWN) return false;
    timeouts = result == grpc::CompletionQueue::TIMEOUT ? timeouts + 1 : 0;
    if (timeouts == 0) Handle(tag, ok);
    if (queued_bytes >= most_bytes) break;
  }
  return true;
}

Clock::time_point EventLoop::RunBatches(Worker& worker, Clock::time_point start) {
  Clock::time_point now = start;
  while (now - start < kBetweenPolls && scheduler_->ready() > 0 && worker.RunBatch()) {
    now = Clock::now();
  }
  return now;
}

bool EventLoop::Park() {
  std::unique_lock lock(mutex_);
  ++parked_;
  unparked_.wait(lock, [this] { return released_ > 0 || stopped_; });
  --parked_;
  --released_;
  return !stopped_;
}

void EventLoop::Unpark() {
  const std::lock_guard lock(mutex_);
  if (released_ >= parked_) return;
  ++released_;
  unparked_.notify_one();
}

}  // namespace runnel
