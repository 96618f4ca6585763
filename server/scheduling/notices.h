// Notices on their way from the dispatcher, which holds its lock, to listeners, which may take it.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "server/scheduling/request.h"

namespace runnel {

// A notice does not wait for its stream's turn, since a stream that gets none needs it most. Safe
// to use from any thread.
class Notices {
 public:
  void Add(std::weak_ptr<StreamListener> listener, const absl::Status& why) {
    const std::lock_guard lock(mutex_);
    due_.emplace_back(std::move(listener), why);
    any_due_.store(true, std::memory_order_relaxed);
  }

  // Call with no lock held.
  void Deliver() {
    if (!any_due_.load(std::memory_order_relaxed)) return;
    std::unique_lock lock(mutex_);
    any_due_.store(false, std::memory_order_relaxed);
    const auto due = std::exchange(due_, {});
    lock.unlock();
    for (const auto& [weak_listener, why] : due) {
      if (const auto listener = weak_listener.lock()) listener->OnNotice(why);
    }
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> any_due_ = false;
  std::vector<std::pair<std::weak_ptr<StreamListener>, absl::Status>> due_;
};

}  // namespace runnel
