// Runs Redis commands on a thread of its own, so that no worker waits for the network.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "server/store/redis_connection.h"

namespace runnel {

// Safe to use from any thread. Commands that are due together share one round trip.
class RedisQueue {
 public:
  using Clock = std::chrono::steady_clock;
  // Called on the queue's thread; must not block. An error is UNAVAILABLE. `sent` is false when the
  // command has certainly not run.
  using Callback = std::function<void(RedisReply reply, bool sent)>;

  explicit RedisQueue(RedisConnection connection);

  // Commands go in the order in which they fall due. Those left at destruction are dropped.
  // `make` is called when the command goes, so that a queued one holds no copy of its data.
  void Send(std::function<RedisCommand()> make, Callback done, Clock::duration delay = {});
  // Commands that failed.
  int64_t failures() const { return failures_; }

 private:
  struct Exchange {
    std::vector<RedisCommand> commands;
    std::vector<Callback> callbacks;
  };

  // Waits for commands to fall due. Empty once asked to stop.
  Exchange TakeDue(const std::stop_token& stop);
  void Run(const Exchange& exchange);
  void LogChange(const absl::Status& health);

  RedisConnection connection_;
  bool healthy_ = true;
  std::atomic<int64_t> failures_ = 0;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::multimap<Clock::time_point, std::pair<std::function<RedisCommand()>, Callback>> waiting_;
  std::jthread thread_;
};

}  // namespace runnel
