// Runs Redis commands on a thread of its own, so that no worker waits for the network.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "server/clock.h"
#include "server/store/redis_store.h"

namespace runnel {

// Safe to use from any thread. Commands that are due together share one round trip.
class RedisQueue {
 public:
  // Called on the queue's thread; must not block. `sent` is false when the command has certainly
  // not run.
  using Callback = std::function<void(RedisReply reply, bool sent)>;

  // It has a connection of its own. `store` must outlive it.
  explicit RedisQueue(RedisStore& store);

  // Commands go in the order in which they fall due. Those left at destruction are dropped.
  // `make` is called when the command goes, so that a queued one holds no copy of its data.
  void Send(std::function<RedisCommand()> make, Callback done, Clock::duration delay = {});

 private:
  struct Exchange {
    std::vector<RedisCommand> commands;
    std::vector<Callback> callbacks;
  };

  // Waits for commands to fall due. Empty once asked to stop.
  Exchange TakeDue(const std::stop_token& stop);
  void Run(const Exchange& exchange);

  RedisStore& store_;
  RedisConnection connection_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::multimap<Clock::time_point, std::pair<std::function<RedisCommand()>, Callback>> waiting_;
  std::jthread thread_;
};

}  // namespace runnel
