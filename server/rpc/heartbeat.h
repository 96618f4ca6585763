// Tells whether the workers still take events off their queue, with no need of a connection.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <chrono>
#include <mutex>

#include "server/rpc/event_loop.h"

namespace runnel {

// An alarm that whichever worker gets it sets again. Must be stopped before the queue shuts down,
// and live until the queue is empty. Safe to use from any thread.
class Heartbeat final : private Completion {
 public:
  explicit Heartbeat(grpc::CompletionQueue& queue) : queue_(queue) {}

  void Start() { Complete(true); }
  void Stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    alarm_.Cancel();
  }

  bool alive() const {
    const std::lock_guard lock(mutex_);
    return Clock::now() - last_beat_ < kLongestSilence;
  }

 private:
  static constexpr std::chrono::seconds kInterval{1};
  static constexpr std::chrono::seconds kLongestSilence{5};

  void Complete(bool /*ok*/) override {
    const std::lock_guard lock(mutex_);
    last_beat_ = Clock::now();
    if (stopped_) return;
    // As a span, which setting the time of day does not change.
    alarm_.Set(&queue_, gpr_time_from_seconds(kInterval.count(), GPR_TIMESPAN),
               static_cast<Completion*>(this));
  }

  grpc::CompletionQueue& queue_;
  mutable std::mutex mutex_;
  grpc::Alarm alarm_;
  Clock::time_point last_beat_;
  bool stopped_ = false;
};

}  // namespace runnel
