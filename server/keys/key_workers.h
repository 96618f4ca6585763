// The threads that serve keyed calls.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "pipeline/keys/event_runner.h"

namespace runnel {

// They wait for Redis, compile and run long batches, so they are not the server's workers, and give
// way to those. Safe to use from any thread.
class KeyWorkers {
 public:
  // The runner is the thread's own. A job may reset it, to free its memory.
  using Job = std::function<void(std::optional<EventRunner>&)>;

  explicit KeyWorkers(int most_threads) : most_threads_(most_threads) {}

  // Jobs start in order. Those left at destruction are dropped.
  void Add(Job job);

 private:
  void Work(const std::stop_token& stop);

  const int most_threads_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Job> jobs_;
  int idle_ = 0;
  // Started as they are needed. Last, so that they stop first.
  std::vector<std::jthread> threads_;
};

}  // namespace runnel
