#include "server/store/redis_queue.h"

namespace runnel {
namespace {

// An exchange is copied twice on its way out, so it ends once it has this much.
constexpr size_t kBatchBytes = size_t{1} << 20;

}  // namespace

RedisQueue::RedisQueue(RedisStore& store)
    : store_(store), connection_(store.options()), thread_([this](const std::stop_token& stop) {
        for (Exchange exchange; !(exchange = TakeDue(stop)).commands.empty(); exchange = {})
          Run(exchange);
      }) {}

void RedisQueue::Send(std::function<RedisCommand()> make, Callback done, Clock::duration delay) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.emplace(Clock::now() + delay, std::pair{std::move(make), std::move(done)});
  }
  wake_.notify_one();
}

RedisQueue::Exchange RedisQueue::TakeDue(const std::stop_token& stop) {
  Exchange exchange;
  std::unique_lock lock(mutex_);
  while (exchange.commands.empty() && wake_.wait(lock, stop, [&] { return !waiting_.empty(); }) &&
         !stop.stop_requested()) {
    const Clock::time_point due = waiting_.begin()->first;
    if (due > Clock::now()) {
      wake_.wait_until(lock, stop, due, [&] { return waiting_.begin()->first < due; });
    }
    const auto end = waiting_.upper_bound(Clock::now());
    size_t bytes = 0;
    for (auto entry = waiting_.begin(); entry != end && bytes < kBatchBytes;
         entry = waiting_.erase(entry)) {
      exchange.commands.push_back(entry->second.first());
      bytes += exchange.commands.back().buffer().size();
      exchange.callbacks.push_back(std::move(entry->second.second));
    }
  }
  return exchange;
}

void RedisQueue::Run(const Exchange& exchange) {
  const absl::Status opened = connection_.Open();
  std::vector<RedisReply> replies = opened.ok()
                                        ? connection_.Run(exchange.commands)
                                        : std::vector<RedisReply>(exchange.commands.size(), opened);
  absl::Status health;
  for (size_t i = 0; i < replies.size(); ++i) {
    if (!replies[i].ok()) {
      health = replies[i].status();
      replies[i] = store_.NoteFailure(health);
    }
    exchange.callbacks[i](std::move(replies[i]), opened.ok());
  }
  store_.NoteHealth(health);
}

}  // namespace runnel
