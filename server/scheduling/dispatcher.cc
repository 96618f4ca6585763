#include "server/scheduling/dispatcher.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace runnel {
namespace {

constexpr int64_t kBatchStreams = 256;
constexpr int64_t kBatchStep = 16;
// About a millisecond, and about a tenth of a second.
constexpr int64_t kQuickBatchMultiplyAdds = 40'000'000;
constexpr int64_t kSlowBatchMultiplyAdds = 4'000'000'000;
// Under overload, flow control can keep a stream's chunks from the server for seconds.
constexpr std::chrono::seconds kLagRemembered{5};
constexpr std::chrono::seconds kOnTimeToEstablish{1};

constexpr std::chrono::milliseconds kWaitingRoomInterval{10};

SchedulerOptions WithBudget(SchedulerOptions options) {
  // Some levels are above the limit.
  if (options.memory == nullptr) options.memory = std::make_shared<MemoryBudget>(INT64_MAX / 2);
  return options;
}

// Clients ask for a checkpoint of each stream that they open, just when its pace is being measured.
bool SetsPace(const Request& request) { return request.action != Action::kCheckpoint; }

absl::Status Draining() {
  return absl::UnavailableError("the server is draining; open the stream on another replica");
}

absl::Status Overloaded() {
  return absl::ResourceExhaustedError(
      "the server is overloaded; open the stream on another replica, or here after a pause");
}

}  // namespace

// Holds the mutex. On release, wakes a Worker if the quick lane has gone from empty to not.
class Dispatcher::Lock {
 public:
  explicit Lock(Dispatcher& dispatcher) : dispatcher_(dispatcher) {
    dispatcher_.mutex_.lock();
    wake_ = dispatcher_.ready_.load(std::memory_order_relaxed) == 0;
  }
  ~Lock() {
    const int64_t ready = dispatcher_.LaneOf(Lane::kQuick).queue.size();
    dispatcher_.ready_.store(ready, std::memory_order_relaxed);
    dispatcher_.mutex_.unlock();
    if (wake_ && ready > 0 && dispatcher_.options_.wake) dispatcher_.options_.wake();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

  // Overrides whether work left in the quick lane wakes a Worker.
  void set_wake(bool wake) { wake_ = wake; }

 private:
  Dispatcher& dispatcher_;
  bool wake_ = false;
};

Dispatcher::Dispatcher(SchedulerOptions options)
    : options_(WithBudget(std::move(options))),
      waiting_room_(options_.memory),
      admission_(options_.limits),
      checked_(options_.now()),
      swept_(checked_),
      compiler_(options_.memory, [this] { ReviewWaitingRoom(); }) {
  const int64_t quick = options_.protect_latency ? kQuickBatchMultiplyAdds : kSlowBatchMultiplyAdds;
  LaneOf(Lane::kQuick).bounds = {kBatchStreams, quick, kBatchStep, options_.workers};
  LaneOf(Lane::kSlow).bounds = {kBatchStreams, kSlowBatchMultiplyAdds, 1, options_.workers};
  statistics_.streams_allowed = admission_.allowed();
}

Dispatcher::~Dispatcher() {
  // A listener may well hold its stream.
  for (const auto& stream : streams_) stream->listener = nullptr;
}

absl::Status Dispatcher::Refusal(ModelStatistics& statistics, bool goes_on) {
  const auto refuse = [&](Cause cause, absl::Status status) {
    ++statistics.rejections[static_cast<size_t>(cause)];
    return status;
  };
  const Limits& limits = options_.limits;
  if (draining_) return refuse(Cause::kDrain, Draining());
  if (statistics_.streams_open >= limits.streams) {
    return refuse(Cause::kStreamLimit,
                  absl::ResourceExhaustedError(absl::StrCat(
                      "the server has its limit of ", limits.streams,
                      " open streams; open the stream on another replica, or here after a pause")));
  }
  if (goes_on) return absl::OkStatus();
  if (!admission_.Admit(statistics_.streams_open) ||
      statistics_.queued_bytes >= limits.queued_bytes) {
    return refuse(Cause::kOverload, Overloaded());
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::Admit(ModelStatistics& statistics, bool goes_on) {
  const Clock::time_point now = options_.now();
  const Lock lock(*this);
  CheckLoad(now);
  return Refusal(statistics, goes_on);
}

absl::Status Dispatcher::Add(const std::shared_ptr<Stream>& stream, bool goes_on) {
  const Lock lock(*this);
  if (absl::Status refusal = Refusal(*stream->statistics, goes_on); !refusal.ok()) return refusal;
  stream->group = groups_.try_emplace(stream->statistics, groups_.size()).first->second;
  stream->place = streams_.insert(streams_.end(), stream);
  load_.resumed |= stream->resumable && !stream->blank;
  ++statistics_.streams_open;
  ++stream->statistics->streams_open;
  return absl::OkStatus();
}

void Dispatcher::Schedule(Stream& stream) {
  if (stream.scheduled || stream.ended) return;
  const bool has_request = stream.request != nullptr || !stream.requests.empty();
  if (has_request ? stream.paused && !stream.discarding : !stream.ending) return;
  stream.scheduled = true;
  LaneState& lane = LaneOf(stream.lane);
  lane.queue.Push(stream);
  if (stream.lane != Lane::kQuick) lane.has_work.notify_one();
}

bool Dispatcher::Submit(Stream& stream, Request& request) {
  const Clock::time_point now = options_.now();
  const Lock lock(*this);
  if (stream.ending) return false;
  if (!stream.scheduled) batch_wait_.NoteArrival(now - stream.last_active, now);
  request.submitted = stream.last_active = now;
  stream.requests.Push(request);
  if (SetsPace(request)) load_.CountSubmitted(request.stated_pace);
  Schedule(stream);
  return true;
}

Clock::time_point Dispatcher::NextBatchStart() {
  const Clock::time_point now = options_.now();
  return ready() < statistics_.streams_open ? batch_wait_.NextStart(now) : now;
}

void Dispatcher::Close(Stream& stream, bool with_checkpoint) {
  const Lock lock(*this);
  if (std::exchange(stream.ending, true)) return;
  stream.wants_checkpoint = with_checkpoint;
  Schedule(stream);
}

void Dispatcher::Cancel(Stream& stream) {
  const Lock lock(*this);
  if (!std::exchange(stream.ending, true)) {
    stream.end_status = absl::CancelledError("the stream was cancelled");
  }
  stream.discarding = true;
  Schedule(stream);
}

void Dispatcher::SetPaused(Stream& stream, bool paused) {
  const Lock lock(*this);
  stream.paused = paused;
  Schedule(stream);
}

void Dispatcher::HandBack(Stream& stream, Cause cause, const absl::Status& status) {
  stream.leave_by = std::min(stream.leave_by, options_.now() + WaitingRoom::kGrace);
  if (!std::exchange(stream.ending, true)) {
    stream.end_status = status;
    stream.wants_checkpoint = true;
    ++stream.statistics->handed_back[static_cast<size_t>(cause)];
  }
  Schedule(stream);
}

void Dispatcher::AskToLeave(Stream& stream, Cause cause, const absl::Status& status) {
  if (!stream.wants_notice) return HandBack(stream, cause, status);
  if (stream.ending) return;
  ++stream.statistics->notices[static_cast<size_t>(cause)];
  notices_.Add(stream.notified, status);
}

void Dispatcher::Drain() {
  const absl::Status status = Draining();
  const Lock lock(*this);
  draining_ = true;
  for (const auto& stream : streams_) AskToLeave(*stream, Cause::kDrain, status);
}

int64_t Dispatcher::EndDrain() {
  const absl::Status status = absl::UnavailableError(
      "the server has reached the end of its drain; open the stream on another replica");
  const Lock lock(*this);
  int64_t ended = 0;
  for (const auto& stream : streams_) {
    stream->leave_by = Clock::time_point::min();
    if (stream->ending && (stream->discarding || stream->requests.empty())) continue;
    // There is no time left for a backlog, even that of a stream which its client has closed.
    stream->discarding = true;
    if (stream->end_status.ok()) stream->ending = false;
    HandBack(*stream, Cause::kDrain, status);
    ++ended;
  }
  return ended;
}

void Dispatcher::SetLagging(Stream& stream, bool lagging) {
  if (std::exchange(stream.lagging, lagging) != lagging) load_.lagging += lagging ? 1 : -1;
}

void Dispatcher::BeginRequest(Stream& stream, Clock::time_point now) {
  stream.request = &stream.requests.Pop();
  stream.running_since = stream.request->submitted;
  stream.last_wait = now - stream.request->submitted;
  if (stream.discarding) return;
  const bool late = stream.last_wait >= options_.limits.overload_wait;
  if (SetsPace(*stream.request)) {
    ++load_.begun;
    if (late) ++load_.begun_late;
  }
  SetLagging(stream, late);
  stream.on_time_since = late ? Clock::time_point::max() : std::min(stream.on_time_since, now);
  // While many lag, one stream's luck does not show that there is room for it.
  if (stream.established || load_.lagging >= Admission::kFewStreams) return;
  stream.established = stream.kept ? !late : stream.on_time_since <= now - kOnTimeToEstablish;
  if (stream.established) ++load_.established;
}

void Dispatcher::CheckLoad(Clock::time_point now) {
  if (now - checked_ < Admission::kCheckInterval) return;
  load_.elapsed = now - checked_;
  load_.saturated = saturated_since_ <= std::exchange(checked_, now);
  const int64_t busy = statistics_.busy_nanoseconds;
  load_.busy =
      std::chrono::nanoseconds(busy - std::exchange(busy_when_checked_, busy)) / options_.workers;
  load_.throttled = statistics_.reads_put_off.exchange(0) > 0;
  // Streams that were handed back take a while to end, and send nothing more.
  load_.open = admission_.overloaded() ? std::ranges::count(streams_, false, &Stream::ending)
                                       : statistics_.streams_open.load();
  const Cut cut = admission_.Check(load_);
  load_ = {.open = load_.open, .established = load_.established, .lagging = load_.lagging};
  // In a drain, a stream that left could not come back.
  if (cut.share > 0 && !draining_) Shed(cut, now);
  statistics_.overloaded = admission_.overloaded();
  statistics_.streams_allowed = admission_.allowed();
}

void Dispatcher::Shed(const Cut& cut, Clock::time_point now) {
  const Clock::time_point overdue = now - options_.limits.overload_wait;
  int64_t laggards = 0;
  std::vector<Stream*> candidates;
  for (const auto& stream : streams_) {
    const bool starved = !stream->requests.empty() && stream->requests.front().submitted <= overdue;
    if (stream->ending || !(stream->lagging || starved)) continue;
    ++laggards;
    if (stream->resumable && !(stream->established && cut.spares_established)) {
      candidates.push_back(stream.get());
    }
  }
  if (std::ssize(candidates) < Admission::kFewStreams) return;
  const auto excess = static_cast<int64_t>(std::ceil(cut.share * static_cast<double>(laggards)));
  const int64_t count = std::min<int64_t>(excess, std::ssize(candidates));
  const absl::Status status = Overloaded();
  bool handed_back = false;
  for (Stream* stream : std::span(candidates).last(count)) {
    // A newcomer's backlog would fill its call, and so hold up the established streams on that.
    const bool among_equals = stream->established || load_.established == 0;
    if (cut.may_stay && stream->wants_notice && among_equals) {
      AskToLeave(*stream, Cause::kOverload, status);
      continue;
    }
    // Its client sends the backlog again, to a server that has time for it.
    stream->discarding = true;
    SetLagging(*stream, false);
    HandBack(*stream, Cause::kOverload, status);
    handed_back = true;
  }
  for (const auto& stream : streams_) stream->kept |= handed_back;
  admission_.Hold(load_.open - count);
}

void Dispatcher::MeasureUtilization(Clock::time_point now) {
  const std::chrono::nanoseconds elapsed = now - std::exchange(swept_, now);
  const int64_t total_busy = statistics_.nanoseconds_in_use();
  const int64_t busy = total_busy - std::exchange(busy_when_swept_, total_busy);
  const double available = static_cast<double>(std::max<int64_t>(elapsed.count(), 1));
  statistics_.utilization = std::min(static_cast<double>(busy) / available / options_.workers, 1.0);
}

void Dispatcher::Sweep() {
  ReviewWaitingRoom();
  const Clock::time_point now = options_.now();
  const auto idle = [](std::chrono::duration<double> time) {
    return absl::DeadlineExceededError(absl::StrCat("the stream was idle for ", time.count(),
                                                    " s; open it from its checkpoint to go on"));
  };
  std::vector<std::shared_ptr<const ChunkPlan>> unused_plans;  // Freed after the lock.
  const Lock lock(*this);
  for (const auto& stream : streams_) {
    if (now - stream->last_active >= kLagRemembered) SetLagging(*stream, false);
    if (stream->scheduled) continue;
    // Else quiet streams would keep plans alive that the model's bounded cache has let go.
    if (stream->last_active < swept_ && stream->request == nullptr && stream->plan != nullptr) {
      unused_plans.push_back(std::move(stream->plan));
    }
    const std::chrono::milliseconds timeout = stream->idle_timeout;
    if (timeout.count() > 0 && now - stream->last_active >= timeout) {
      stream->discarding = true;
      HandBack(*stream, Cause::kIdle, idle(timeout));
    }
  }
  CheckLoad(now);
  MeasureUtilization(now);
}

std::vector<Backlog> Dispatcher::BacklogsOf(std::span<const std::shared_ptr<Stream>> streams) {
  std::vector<Backlog> backlogs;
  backlogs.reserve(streams.size());
  const Clock::time_point now = options_.now();
  const Lock lock(*this);
  for (const auto& stream : streams) {
    const IntrusiveQueue<Request>& waiting = stream->requests;
    const Clock::time_point oldest =
        stream->running_since.value_or(waiting.empty() ? now : waiting.front().submitted);
    const Clock::duration idle = now - stream->last_active;
    const Clock::duration last_wait = idle < kLagRemembered ? stream->last_wait : Clock::duration();
    backlogs.push_back({.queued = waiting.size() + (stream->running_since ? 1 : 0),
                        .lag = std::max(now - oldest, last_wait),
                        .idle = idle});
  }
  return backlogs;
}

void Dispatcher::Take(Lane lane, Clock::time_point now, std::vector<Turn>& turns) {
  turns.clear();
  Lock lock(*this);
  lock.set_wake(lane == Lane::kQuick);
  LaneState& state = LaneOf(lane);
  if (state.queue.size() == 0) return;
  ++state.batches_running;
  saturated_since_ = std::min(saturated_since_, now);
  CheckLoad(now);
  state.queue.Take(state.bounds, turns);
  for (Turn& turn : turns) {
    Stream& stream = *turn.stream;
    if (stream.request == nullptr && !stream.requests.empty()) BeginRequest(stream, now);
    turn.discard = stream.discarding;
    if (lane == Lane::kQuick && stream.lagging) ++load_.turns;
  }
}

void Dispatcher::Return(Lane lane, Clock::time_point now, std::span<const Turn> turns) {
  std::list<std::shared_ptr<Stream>> ended;  // Freed after the lock.
  Lock lock(*this);
  // A Worker comes back for more by itself.
  if (lane == Lane::kQuick) lock.set_wake(false);
  for (const Turn& turn : turns) {
    Stream& stream = *turn.stream;
    if (stream.wait && waiting_room_.Add(stream, now)) {
      someone_waits_.notify_one();
      continue;
    }
    stream.scheduled = false;
    stream.last_active = now;
    if (stream.request == nullptr) stream.running_since.reset();
    if (stream.ended) {
      SetLagging(stream, false);
      if (stream.established) --load_.established;
      ended.splice(ended.end(), streams_, stream.place);
    }
    const bool has_more = stream.request != nullptr || !stream.requests.empty();
    stream.turns_in_a_row = has_more ? stream.turns_in_a_row + 1 : 0;
    Schedule(stream);
  }
  if (!waiting_room_.empty()) {
    waiting_room_.GrantMemory(now, leavers_);
    ScheduleLeavers(now);
  }
  --LaneOf(lane).batches_running;
  if (!LaneOf(Lane::kQuick).saturated() && !LaneOf(Lane::kSlow).saturated()) {
    saturated_since_ = Clock::time_point::max();
  }
}

bool Dispatcher::Await(Lane lane) {
  std::unique_lock lock(mutex_);
  LaneState& state = LaneOf(lane);
  state.has_work.wait(lock, [&] { return stopped_ || state.queue.size() > 0; });
  return !stopped_;
}

void Dispatcher::ScheduleLeavers(Clock::time_point now) {
  for (Stream* stream : leavers_) {
    stream->scheduled = false;
    stream->last_active = now;
    Schedule(*stream);
  }
  leavers_.clear();
}

void Dispatcher::ReviewWaitingRoom() {
  const Clock::time_point now = options_.now();
  const Lock lock(*this);
  if (stopped_) return;
  waiting_room_.Review(now, leavers_);
  ScheduleLeavers(now);
}

void Dispatcher::TendWaitingRoom() {
  std::unique_lock lock(mutex_);
  while (true) {
    someone_waits_.wait(lock, [&] { return stopped_ || !waiting_room_.empty(); });
    if (someone_waits_.wait_for(lock, kWaitingRoomInterval, [&] { return stopped_; })) return;
    lock.unlock();
    ReviewWaitingRoom();
    lock.lock();
  }
}

void Dispatcher::Stop() {
  const Lock lock(*this);
  stopped_ = true;
  someone_waits_.notify_all();
  for (LaneState& lane : lanes_) lane.has_work.notify_all();
}

}  // namespace runnel
