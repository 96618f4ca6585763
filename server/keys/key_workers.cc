#include "server/keys/key_workers.h"

#include <pthread.h>
#include <unistd.h>

#include <tuple>
#include <utility>

#include "server/clock.h"

namespace runnel {
namespace {

// A runner keeps the plans that it used last, and with them the weights of replaced models.
constexpr std::chrono::seconds kRunnerLifetime{5};

}  // namespace

void KeyWorkers::Add(Job job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  if (std::ssize(jobs_) > idle_ && std::ssize(threads_) < most_threads_) {
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
  added_.notify_one();
}

void KeyWorkers::Work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "runnel-keys");
  // On Linux this is for the calling thread alone.
  std::ignore = nice(5);
  std::optional<EventRunner> runner;
  Clock::time_point renew_at;
  while (!stop.stop_requested()) {
    if (Clock::now() >= renew_at) {
      runner.reset();
      renew_at = Clock::now() + kRunnerLifetime;
    }
    std::unique_lock lock(mutex_);
    ++idle_;
    const bool found = added_.wait_until(lock, stop, renew_at, [this] { return !jobs_.empty(); });
    --idle_;
    if (!found) continue;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job(runner);
  }
}

}  // namespace runnel
