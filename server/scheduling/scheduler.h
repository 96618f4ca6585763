// Opens streams, queues their requests, and decides which run together.
//
// The scheduler has no threads for ordinary work: whoever owns a Worker lends it theirs. With no
// server, that is all there is to it:
//
//   Scheduler scheduler;
//   Worker worker(scheduler);
//   auto stream = scheduler.Open(model, {}, listener);
//   scheduler.Submit(**stream, request);
//   while (worker.RunBatch()) {}
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "pipeline/served_model.h"
#include "server/memory/budget.h"
#include "server/scheduling/incidents.h"
#include "server/scheduling/limits.h"
#include "server/scheduling/request.h"
#include "server/scheduling/statistics.h"

namespace runnel {

class Batch;
class Dispatcher;
class StreamDirectory;

// A handle, which stays safe to pass after the stream has ended.
struct Stream;

struct SchedulerOptions {
  Limits limits;
  // The number of Workers, among which ready streams are shared.
  int workers = 1;
  // Moves compiling, and chunks that take milliseconds, to threads of the scheduler's own, and
  // keeps batches short. For servers, where others are waiting.
  bool protect_latency = false;
  // Null means no limit, whatever `limits` says.
  std::shared_ptr<MemoryBudget> memory;
  // Called, with no lock held, when there is work that no Worker may know of.
  std::function<void()> wake;
  Clock::time_point (*now)() = [] { return Clock::now(); };
  // Hears of refused opens and first failures. May be null.
  IncidentWriter write_incidents;
};

// Safe to use from any thread. Must outlive its Workers. Streams still open when it is destroyed
// get no further calls.
class Scheduler {
 public:
  explicit Scheduler(SchedulerOptions options = {});
  ~Scheduler();

  // The stream stays open, and keeps `listener`, until its OnEnd.
  absl::StatusOr<std::shared_ptr<Stream>> Open(std::shared_ptr<const ServedModel> model,
                                               const OpenOptions& options,
                                               std::shared_ptr<StreamListener> listener);
  // Never calls the listener itself. Returns false, and takes nothing, once the stream is ending.
  bool Submit(Stream& stream, Request& request);
  // Ends the stream once its requests are answered.
  void Close(Stream& stream, bool with_checkpoint = false);
  // Ends the stream, answering the requests that have not run with CANCELLED.
  void Cancel(Stream& stream);
  // A paused stream runs nothing. For a client that is not reading its answers.
  void SetPaused(Stream& stream, bool paused);

  // Refuses new streams. Streams that want notice get it, and go on. The others end with a
  // checkpoint once their requests are answered.
  void Drain();
  // Ends the streams that have stayed, at once and with a checkpoint. Returns their number.
  int64_t EndDrain();
  // Ends idle streams, and lets more in after an overload. Call about once a second.
  void Sweep();

  // See Compiler::ShrinkPlansTo.
  void ShrinkPlansTo(int64_t bytes);

  // Streams that wait for a Worker. Takes no lock.
  int64_t ready() const;
  // For a Worker that had nothing to do: when to run what has now become ready. See BatchWait.
  Clock::time_point NextBatchStart();
  const Limits& limits() const;
  Statistics& statistics();
  // These two hear by themselves of what Open refuses and of each answer that is an error. A
  // protocol tells them of the trouble that does not come so far.
  Incidents& incidents();
  StreamDirectory& directory();
  const std::shared_ptr<MemoryBudget>& memory() const;

 private:
  friend class Worker;

  absl::StatusOr<std::shared_ptr<Stream>> TryOpen(std::shared_ptr<const ServedModel> model,
                                                  const OpenOptions& options,
                                                  std::shared_ptr<StreamListener> listener);

  std::unique_ptr<Dispatcher> dispatcher_;
  std::vector<std::thread> side_threads_;
};

// The working memory of one thread.
class Worker {
 public:
  explicit Worker(Scheduler& scheduler);
  ~Worker();

  // Runs one batch and calls its listeners. Returns false if no stream was ready.
  bool RunBatch();

 private:
  std::unique_ptr<Batch> batch_;
};

// How full the memory may be for taking in the state of a stream. See OpenOptions::goes_on.
MemoryLevel LevelToOpen(const MemoryBudget& budget, int64_t state_bytes, bool goes_on);

// The number that an open stream's first request must have.
uint64_t FirstSequence(const Stream& stream);

}  // namespace runnel
