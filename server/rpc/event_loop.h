// The workers. Each both polls a port and runs batches, so a lone chunk is read, computed and
// answered on one thread, and whatever arrives during a batch becomes the next one.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "server/net/event_source.h"
#include "server/scheduling/scheduler.h"

namespace runnel {

class Completion {
 public:
  virtual void Complete(bool ok) = 0;

 protected:
  ~Completion() = default;
};

// For use while handling an event: completes `tag` on this thread, once no stream is ready or a
// few milliseconds have passed.
void CompleteAfterBatches(void* tag);

// One idle worker at most waits for events, and the others are parked. If all waited, the library
// would wake another to take over the sockets whenever one got a message.
class EventLoop {
 public:
  explicit EventLoop(EventSource& events) : events_(events) {}

  void Start(Scheduler& scheduler, int threads, const char* thread_name);
  // Makes an idle worker look for ready streams: one of this loop, unless the thread belongs to
  // another. Safe to call from any thread.
  void Wake();
  // Stops the events and joins the workers. No call may be left.
  void Stop();

 private:
  void Work();
  // These three return false once the events have stopped.
  bool Sleep(Clock::time_point& awake_since);
  bool Gather(Clock::time_point& awake_since);
  bool Poll(bool thorough);
  // Returns the time when it stopped.
  Clock::time_point RunBatches(Worker& worker, Clock::time_point start);
  bool Park();
  void Unpark();

  EventSource& events_;
  Scheduler* scheduler_ = nullptr;
  std::vector<std::thread> threads_;
  // 1 while a worker waits for events.
  std::atomic<int> waiting_ = 0;

  std::mutex mutex_;
  std::condition_variable unparked_;
  int parked_ = 0;
  // How many of the parked have been told to go on.
  int released_ = 0;
  bool stopped_ = false;
};

}  // namespace runnel
