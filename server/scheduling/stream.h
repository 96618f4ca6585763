// The scheduler's record of one stream. Others hold it only as a handle.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/chunk_task.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"
#include "server/memory/budget.h"
#include "server/scheduling/compiler.h"
#include "server/scheduling/intrusive_queue.h"
#include "server/scheduling/request.h"
#include "server/scheduling/statistics.h"
#include "server/scheduling/stream_directory.h"

namespace runnel {

// Which threads take a stream's next turn. Long chunks have their own, so that they do not hold up
// the Workers.
enum class Lane : uint8_t { kQuick, kSlow };

// What a request needs before its next turn: a plan, or else `bytes` of working memory.
struct Wait {
  std::shared_ptr<const Compilation> compilation;
  int64_t bytes = 0;
  // The request's answer, if it is not to get that.
  absl::Status refusal;
};

// In bytes, for one run of a plan.
struct RunMemory {
  int64_t outputs = 0;
  WorkingMemory runner;
};

struct Stream {
  // Fixed at open.
  ModelStatistics* statistics = nullptr;
  // The same for all streams of a model's name, counting from 0.
  size_t group = 0;
  uint64_t first_sequence = 0;
  uint32_t checkpoint_interval = 0;
  bool resumable = false;
  // Zero if its client stated none.
  int64_t sample_rate = 0;
  int64_t channels = 0;
  // Among its `statistics`, for each stage of a pipeline.
  std::vector<Counter*> stage_nanoseconds;
  // If so, `notified` is its listener, for use outside its turns.
  bool wants_notice = false;
  std::weak_ptr<StreamListener> notified;
  // Multiply-adds that take about as long as making its memory or its checkpoint.
  int64_t memory_cost = 0;
  int64_t memory_bytes = 0;
  // Zero means never.
  std::chrono::milliseconds idle_timeout{0};
  std::list<std::shared_ptr<Stream>>::iterator place;
  Listing listing;

  // Guarded by the scheduler's lock.
  IntrusiveQueue<Request> requests;
  // Whether it is in a ready queue or the waiting room, or taking a turn.
  bool scheduled = false;
  bool paused = false;
  // Once `ending`, it takes no request, and the next two stay as they are for its last turn.
  bool ending = false;
  bool wants_checkpoint = false;
  absl::Status end_status;
  // Requests that have not run are to be answered with CANCELLED.
  bool discarding = false;
  // Once it is handed back: when it stops waiting, and begins `discarding`.
  Clock::time_point leave_by = Clock::time_point::max();
  Clock::time_point last_active;
  // When the request that it is running was submitted, and how long its last waited to start.
  std::optional<Clock::time_point> running_since;
  Clock::duration last_wait{};
  // Whether its last request waited Limits::overload_wait to start.
  bool lagging = false;
  // It has once gone a second without lagging, so the server is known to have room for it.
  bool established = false;
  // It stayed when others were handed back. So it is established as soon as it has caught up, and
  // before they return with their backlogs.
  bool kept = false;
  Clock::time_point on_time_since = Clock::time_point::max();
  // Since it last had nothing to do.
  int64_t turns_in_a_row = 0;
  Stream* next = nullptr;

  // Belongs to the thread that has its turn, and between turns to the scheduler's lock.
  std::shared_ptr<const ServedModel> model;
  std::shared_ptr<StreamListener> listener;
  StreamMemory memory;
  // Its memory is only a seed until its first turn, so that a burst of opens holds up no one.
  bool blank = false;
  // The last chunk's, which the next most likely fits.
  std::shared_ptr<const ChunkPlan> plan;
  int64_t multiply_adds = 0;
  RunMemory run_memory;
  // A request can take several turns: one for each run of a model, and one for each change of lane.
  Request* request = nullptr;
  std::unique_ptr<ChunkTask> task;
  Lane lane = Lane::kQuick;
  std::optional<Wait> wait;
  // For the stream and its `memory`; and for its request, until the answer has been written.
  MemoryCharge state_charge;
  MemoryCharge working_charge;
  bool ended = false;
};

// One stream's share of a batch. With no `request`, the stream is to end.
struct Turn {
  Stream* stream = nullptr;
  bool discard = false;
};

}  // namespace runnel
