#include "server/scheduling/scheduler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "pipeline/label.h"
#include "pipeline/stages/stage.h"
#include "pipeline/stream_start.h"
#include "server/scheduling/batch.h"
#include "server/scheduling/dispatcher.h"
#include "server/scheduling/stream.h"

namespace runnel {
namespace {

constexpr int64_t kMultiplyAddsForStateElement = 256;

// The scheduler's and the protocol's records of a stream.
constexpr int64_t kStreamBytes = 1792;
// A chunk and its checkpoint may hold this many copies of the stream's memory.
constexpr int64_t kCopiesInTurn = 4;

void ServeSlowLane(Dispatcher& dispatcher) {
  const auto now = dispatcher.options().now;
  Batch batch(dispatcher, Lane::kSlow);
  while (dispatcher.Await(Lane::kSlow)) {
    const Clock::time_point start = now();
    batch.Run();
    dispatcher.statistics().CountBusy(now() - start);
  }
}

bool StartsBlank(const OpenOptions& options) {
  return options.checkpoint.empty() && options.initial_state.empty();
}

std::vector<Counter*> StageCounters(const ServedModel& model, ModelStatistics& counts) {
  std::vector<Counter*> counters;
  if (!model.is_pipeline()) return counters;
  for (const StageInfo& stage : model.stages->described) {
    counters.push_back(&counts.StageNanoseconds(stage.name));
  }
  return counters;
}

absl::StatusOr<StreamMemory> MemoryAtOpen(const ServedModel& model, const OpenOptions& options) {
  if (absl::Status status = CheckAudioFormat(model, options.sample_rate, options.channels);
      !status.ok())
    return status;
  if (StartsBlank(options)) return StreamMemory{.seed = ChooseSeed(model, options.seed)};
  return StartingMemory(model, {.initial_state = options.initial_state,
                                .seed = options.seed,
                                .checkpoint = options.checkpoint,
                                .resume = options.resume,
                                .update = options.update});
}

}  // namespace

Scheduler::Scheduler(SchedulerOptions options)
    : dispatcher_(std::make_unique<Dispatcher>(std::move(options))) {
  if (!dispatcher_->options().protect_latency) return;
  side_threads_.emplace_back(&Dispatcher::TendWaitingRoom, dispatcher_.get());
  for (int i = 0; i < dispatcher_->options().workers; ++i) {
    side_threads_.emplace_back(ServeSlowLane, std::ref(*dispatcher_));
  }
}

Scheduler::~Scheduler() {
  dispatcher_->Stop();
  for (std::thread& thread : side_threads_) thread.join();
}

absl::StatusOr<std::shared_ptr<Stream>> Scheduler::Open(std::shared_ptr<const ServedModel> model,
                                                        const OpenOptions& options,
                                                        std::shared_ptr<StreamListener> listener) {
  const std::string name = model->name;
  auto stream = TryOpen(std::move(model), options, std::move(listener));
  if (!stream.ok()) {
    incidents().Add(IncidentKind::kRefusedOpen, {name, options.label, options.caller},
                    stream.status());
  }
  return stream;
}

absl::StatusOr<std::shared_ptr<Stream>> Scheduler::TryOpen(
    std::shared_ptr<const ServedModel> model, const OpenOptions& options,
    std::shared_ptr<StreamListener> listener) {
  ModelStatistics& counts = statistics().ForModel(model->name);
  if (absl::Status status = CheckLabel(options.label); !status.ok()) {
    counts.CountError(status.code());
    return status;
  }
  if (absl::Status status = dispatcher_->Admit(counts, options.goes_on); !status.ok())
    return status;
  const std::shared_ptr<MemoryBudget>& budget = dispatcher_->options().memory;
  const int64_t memory_bytes = MemoryBytes(*model);
  const int64_t bytes =
      kStreamBytes + std::ssize(options.label) + std::ssize(options.caller) + memory_bytes;
  const MemoryLevel level = LevelToOpen(*budget, memory_bytes, options.goes_on);
  MemoryCharge state_charge(budget, MemoryUse::kState);
  if (!state_charge.Promise(bytes, level) ||
      budget->RoomAtRest(MemoryLevel::kLargeWork) < kCopiesInTurn * memory_bytes) {
    state_charge.Release();
    ++counts.rejections[static_cast<size_t>(Cause::kMemory)];
    return budget->Refuse(Work::kStream, absl::StrCat("another stream of ", SizeText(bytes)),
                          "open the stream on another replica, or here after a pause");
  }
  absl::StatusOr<StreamMemory> memory = MemoryAtOpen(*model, options);
  if (!memory.ok()) {
    counts.CountError(memory.status().code());
    return memory.status();
  }
  const int64_t memory_cost = model->info().state_size * kMultiplyAddsForStateElement;
  std::vector<Counter*> stage_nanoseconds = StageCounters(*model, counts);
  auto stream = std::make_shared<Stream>(Stream{.statistics = &counts,
                                                .first_sequence = memory->next_sequence,
                                                .checkpoint_interval = options.checkpoint_interval,
                                                .resumable = options.resumable,
                                                .sample_rate = options.sample_rate,
                                                .channels = options.channels,
                                                .stage_nanoseconds = std::move(stage_nanoseconds),
                                                .wants_notice = options.wants_notice,
                                                .notified = listener,
                                                .memory_cost = memory_cost,
                                                .memory_bytes = memory_bytes,
                                                .model = std::move(model),
                                                .listener = std::move(listener),
                                                .memory = *std::move(memory),
                                                .blank = StartsBlank(options)});
  if (!stream->blank) state_charge.Settle(state_charge.bytes());
  stream->idle_timeout = options.idle_timeout.value_or(limits().idle_timeout);
  stream->state_charge = std::move(state_charge);
  stream->working_charge = {budget, MemoryUse::kWorking};
  stream->listing = {.model = stream->model->name,
                     .version = stream->model->version,
                     .label = std::string(options.label),
                     .caller = std::string(options.caller),
                     .position = stream->memory.position};
  stream->last_active = dispatcher_->options().now();
  // First, since a drain may end it as soon as the dispatcher has it.
  directory().Add(stream);
  if (absl::Status status = dispatcher_->Add(stream, options.goes_on); !status.ok()) {
    directory().Remove(*stream);
    return status;
  }
  ++counts.streams_opened;
  if (!options.checkpoint.empty()) ++counts.resumes;
  if (options.update) ++counts.updates[static_cast<size_t>(*options.update)];
  return stream;
}

bool Scheduler::Submit(Stream& stream, Request& request) {
  return dispatcher_->Submit(stream, request);
}
void Scheduler::Close(Stream& stream, bool with_checkpoint) {
  dispatcher_->Close(stream, with_checkpoint);
}
void Scheduler::Cancel(Stream& stream) { dispatcher_->Cancel(stream); }
void Scheduler::SetPaused(Stream& stream, bool paused) { dispatcher_->SetPaused(stream, paused); }
void Scheduler::Drain() {
  dispatcher_->Drain();
  dispatcher_->notices().Deliver();
}
int64_t Scheduler::EndDrain() { return dispatcher_->EndDrain(); }
void Scheduler::Sweep() {
  dispatcher_->Sweep();
  dispatcher_->notices().Deliver();
}
void Scheduler::ShrinkPlansTo(int64_t bytes) { dispatcher_->compiler().ShrinkPlansTo(bytes); }
int64_t Scheduler::ready() const { return dispatcher_->ready(); }
Clock::time_point Scheduler::NextBatchStart() { return dispatcher_->NextBatchStart(); }
const Limits& Scheduler::limits() const { return dispatcher_->options().limits; }
Statistics& Scheduler::statistics() { return dispatcher_->statistics(); }
Incidents& Scheduler::incidents() { return dispatcher_->incidents(); }
StreamDirectory& Scheduler::directory() { return dispatcher_->directory(); }
const std::shared_ptr<MemoryBudget>& Scheduler::memory() const {
  return dispatcher_->options().memory;
}

Worker::Worker(Scheduler& scheduler)
    : batch_(std::make_unique<Batch>(*scheduler.dispatcher_, Lane::kQuick)) {}
Worker::~Worker() = default;
bool Worker::RunBatch() { return batch_->Run(); }

// It stops below the level at which its chunk would wait, so that those who are in can finish.
MemoryLevel LevelToOpen(const MemoryBudget& budget, int64_t state_bytes, bool goes_on) {
  const int64_t in_turn = kCopiesInTurn * state_bytes;
  if (!goes_on || in_turn >= budget.large_bytes()) return MemoryLevel::kNewStreams;
  return in_turn < kLeastCountedBytes ? MemoryLevel::kNewCalls : MemoryLevel::kLargeWork;
}

uint64_t FirstSequence(const Stream& stream) { return stream.first_sequence; }

}  // namespace runnel
