// What the scheduler shares between threads: the open streams, their queues and whose turn it is.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "server/scheduling/admission.h"
#include "server/scheduling/batch_wait.h"
#include "server/scheduling/compiler.h"
#include "server/scheduling/notices.h"
#include "server/scheduling/ready_queue.h"
#include "server/scheduling/scheduler.h"
#include "server/scheduling/stream.h"
#include "server/scheduling/stream_directory.h"
#include "server/scheduling/waiting_room.h"

namespace runnel {

// One lock guards it all. It is taken once for a request and twice for a batch, and never held
// while a model or a listener runs. See Scheduler for the methods that it passes on.
class Dispatcher {
 public:
  explicit Dispatcher(SchedulerOptions options);
  ~Dispatcher();

  // Whether Add would succeed now. Cheaper than making the stream.
  absl::Status Admit(ModelStatistics& statistics, bool goes_on);
  absl::Status Add(const std::shared_ptr<Stream>& stream, bool goes_on);
  bool Submit(Stream& stream, Request& request);
  void Close(Stream& stream, bool with_checkpoint);
  void Cancel(Stream& stream);
  void SetPaused(Stream& stream, bool paused);
  void Drain();
  int64_t EndDrain();
  void Sweep();
  std::vector<Backlog> BacklogsOf(std::span<const std::shared_ptr<Stream>> streams);

  // Fills `turns` with the lane's next batch, if any. Its streams are the caller's until Return.
  void Take(Lane lane, Clock::time_point now, std::vector<Turn>& turns);
  void Return(Lane lane, Clock::time_point now, std::span<const Turn> turns);
  // Blocks until the lane has work. Returns false after Stop.
  bool Await(Lane lane);
  // Until Stop, lets streams out of the waiting room as their waits end or time out.
  void TendWaitingRoom();
  void Stop();

  const BatchBounds& bounds(Lane lane) const { return LaneOf(lane).bounds; }
  int64_t ready() const { return ready_.load(std::memory_order_relaxed); }
  Clock::time_point NextBatchStart();
  const SchedulerOptions& options() const { return options_; }
  Statistics& statistics() { return statistics_; }
  Incidents& incidents() { return incidents_; }
  StreamDirectory& directory() { return directory_; }
  Compiler& compiler() { return compiler_; }
  // To be delivered after Drain, Sweep and each batch.
  Notices& notices() { return notices_; }

 private:
  struct LaneState {
    bool saturated() const { return queue.size() > 0 || batches_running >= bounds.threads; }

    BatchBounds bounds;
    ReadyQueue queue;
    int64_t batches_running = 0;
    std::condition_variable has_work;
  };
  class Lock;

  LaneState& LaneOf(Lane lane) { return lanes_[static_cast<size_t>(lane)]; }
  const LaneState& LaneOf(Lane lane) const { return lanes_[static_cast<size_t>(lane)]; }
  absl::Status Refusal(ModelStatistics& statistics, bool goes_on);
  // Queues the stream if it has something to do and is not queued.
  void Schedule(Stream& stream);
  void HandBack(Stream& stream, Cause cause, const absl::Status& status);
  // Hands the stream back, unless it wants notice.
  void AskToLeave(Stream& stream, Cause cause, const absl::Status& status);
  void ReviewWaitingRoom();
  // Schedules the streams that have left the waiting room.
  void ScheduleLeavers(Clock::time_point now);
  void BeginRequest(Stream& stream, Clock::time_point now);
  void SetLagging(Stream& stream, bool lagging);
  // Does nothing until Admission::kCheckInterval has passed. The threads that take turns call it,
  // so an idle server needs no timer for it.
  void CheckLoad(Clock::time_point now);
  void Shed(const Cut& cut, Clock::time_point now);
  void MeasureUtilization(Clock::time_point now);

  const SchedulerOptions options_;
  Statistics statistics_;
  std::atomic<int64_t> ready_ = 0;
  Notices notices_;
  Incidents incidents_{options_.write_incidents};
  StreamDirectory directory_{*this, incidents_};
  BatchWait batch_wait_{options_.limits.batch_wait};

  std::mutex mutex_;
  // Oldest first.
  std::list<std::shared_ptr<Stream>> streams_;
  std::map<const ModelStatistics*, size_t> groups_;
  std::array<LaneState, 2> lanes_;
  WaitingRoom waiting_room_;
  std::vector<Stream*> leavers_;
  std::condition_variable someone_waits_;
  Admission admission_;
  bool draining_ = false;
  bool stopped_ = false;
  // From when the threads of some lane have always had work.
  Clock::time_point saturated_since_ = Clock::time_point::max();
  Clock::time_point checked_;
  Load load_;
  int64_t busy_when_checked_ = 0;
  Clock::time_point swept_;
  int64_t busy_when_swept_ = 0;
  // Last, since its threads call back.
  Compiler compiler_;
};

}  // namespace runnel
