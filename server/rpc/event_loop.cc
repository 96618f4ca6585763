#include "server/rpc/event_loop.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <utility>

#include "server/rpc/busy_meter.h"

namespace runnel {
namespace {

// Reading stops here, so that a flood of messages cannot keep a worker from answering any.
constexpr int kEventsBetweenBatches = 512;
constexpr int kEventsAfterAWait = 4096;
constexpr int64_t kBytesBetweenBatches = int64_t{2} << 20;
// Short batches run back to back for this long, so that their answers share a write.
constexpr std::chrono::microseconds kBetweenPolls{100};
// While batches take longer than this, it is worth waking a worker to read meanwhile.
constexpr std::chrono::microseconds kLongBatch{50};
constexpr std::chrono::milliseconds kLongestDeferral{5};

// A worker runs what its own events make ready, so it need wake no other for that.
thread_local bool handling_event = false;
thread_local EventLoop* own_loop = nullptr;
thread_local std::vector<void*> after_batches;

template <typename Action>
auto Handling(Action action) {
  handling_event = true;
  const absl::Cleanup reset = [] { handling_event = false; };
  return action();
}

void CompleteDeferred() {
  for (void* tag : after_batches)
    Handling([tag] { static_cast<Completion*>(tag)->Complete(true); });
  after_batches.clear();
}

}  // namespace

void CompleteAfterBatches(void* tag) { after_batches.push_back(tag); }

void EventLoop::Start(Scheduler& scheduler, int threads, const char* thread_name) {
  scheduler_ = &scheduler;
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this, thread_name] {
      pthread_setname_np(pthread_self(), thread_name);
      own_loop = this;
      Work();
    });
  }
}

void EventLoop::Wake() {
  if (handling_event) return;
  EventLoop& loop = own_loop != nullptr ? *own_loop : *this;
  // A read-modify-write, so that either this sees the waiter or the waiter sees the work.
  loop.waiting_.fetch_add(0) == 0 ? loop.Unpark() : loop.events_.Interrupt();
}

void EventLoop::Stop() {
  events_.Stop();
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  unparked_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  while (Handling([this] { return events_.Await([] {}); })) {
  }
}

void EventLoop::Work() {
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
    if (!complete && !Poll(/*thorough=*/false)) return;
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
  if (waiting_.exchange(1) == 1) {
    const bool open = Park();
    awake_since = Clock::now();
    return open;
  }
  const auto woken = [&] {
    waiting_ = 0;
    awake_since = Clock::now();
  };
  if (scheduler_->ready() == 0) return Handling([&] { return events_.Await(woken); });
  woken();
  return true;
}

bool EventLoop::Gather(Clock::time_point& awake_since) {
  const Clock::time_point start = scheduler_->NextBatchStart();
  const Clock::time_point now = Clock::now();
  if (start <= now) return true;
  // Not on the port, which would wake for each message. Meanwhile they collect in the sockets.
  std::this_thread::sleep_until(start);
  awake_since += Clock::now() - now;
  // What is left unread now would sit through the next wait too.
  return Poll(/*thorough=*/true);
}

bool EventLoop::Poll(bool thorough) {
  const Counter& queued_bytes = scheduler_->statistics().queued_bytes;
  const int64_t most_bytes = queued_bytes + kBytesBetweenBatches;
  // With nothing to run, sleeping finds the next event for one system call less.
  const int most_events = thorough ? kEventsAfterAWait : kEventsBetweenBatches;
  for (int i = 0; i < most_events && scheduler_->ready() > 0; ++i) {
    const EventSource::Polled polled = Handling([&] { return events_.Poll(thorough); });
    if (polled == EventSource::Polled::kStopped) return false;
    if (polled == EventSource::Polled::kNothing || queued_bytes >= most_bytes) break;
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
