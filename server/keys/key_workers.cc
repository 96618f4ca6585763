#include "server/keys/key_workers.h"

#include <pthread.h>
#include <unistd.h>

#include <tuple>
#include <utility>

namespace runnel {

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
  for (;;) {
    std::unique_lock lock(mutex_);
    ++idle_;
    if (!added_.wait(lock, stop, [this] { return !jobs_.empty(); })) return;
    --idle_;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job(runner);
  }
}

}  // namespace runnel
