#include "server/scheduling/scheduler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "pipeline/checkpoint.h"
#include "pipeline/inputs.h"
#include "pipeline/sample_rate.h"
#include "server/scheduling/batch.h"
#include "server/scheduling/dispatcher.h"
#include "server/scheduling/stream.h"

namespace runnel {
namespace {

constexpr int64_t kMultiplyAddsForStateElement = 256;

// The scheduler's and the protocol's records of a stream.
constexpr int64_t kStreamBytes = 1536;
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

// Whether a chunk of an input that is not framed has an axis for so many channels.
bool HasRoomFor(const TensorSpec& spec, int64_t channels) {
  for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
    const bool free =
        spec.shape[axis] == kAnySize && axis != spec.time_axis && axis != spec.batch_axis;
    if (free || spec.shape[axis] == channels) return true;
  }
  return false;
}

absl::Status CheckAudioFormat(const ServedModel& model, const OpenOptions& options) {
  if (absl::Status status = CheckSampleRate(model, options.sample_rate); !status.ok())
    return status;
  const auto has_room = [&](const TensorSpec& spec) { return HasRoomFor(spec, options.channels); };
  if (options.channels > 1 && !model.framed() &&
      std::ranges::none_of(model.info().inputs, has_room)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the audio's channel count is ", options.channels, "; no input of model ",
                     Quoted(model.name), " has an axis of that size. Mix it down first"));
  }
  for (const FramedInput& framed : model.framed_inputs) {
    if (options.channels == 0 || options.channels == framed.channels) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("the audio's channel count is ", options.channels, "; input ",
                     Quoted(model.info().inputs[framed.input].name), " of model ",
                     Quoted(model.name), " takes ", framed.channels));
  }
  return absl::OkStatus();
}

bool StartsBlank(const OpenOptions& options) {
  return options.checkpoint.empty() && options.initial_state.empty();
}

absl::StatusOr<StreamMemory> StartingMemory(const ServedModel& model, const OpenOptions& options) {
  if (absl::Status status = CheckAudioFormat(model, options); !status.ok()) return status;
  if (StartsBlank(options)) return StreamMemory{.seed = ChooseSeed(model, options.seed)};
  if (options.checkpoint.empty())
    return NewMemory(model, ChooseSeed(model, options.seed), options.initial_state);
  if (!options.initial_state.empty()) {
    return absl::InvalidArgumentError("got both a checkpoint and an initial state; expected one");
  }
  absl::StatusOr<StreamMemory> memory =
      options.resume == nullptr
          ? ReadCheckpoint(model, options.checkpoint)
          : ResumeFromCheckpoint(model, options.checkpoint, *options.resume, options.update);
  // An update may bring random numbers to a stream that has needed no seed so far.
  if (memory.ok() && (options.seed || (options.update && memory->seed == 0))) {
    Reseed(model, ChooseSeed(model, options.seed), *memory);
  }
  return memory;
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
  ModelStatistics& counts = statistics().ForModel(model->name);
  if (absl::Status status = dispatcher_->Admit(counts); !status.ok()) return status;
  const std::shared_ptr<MemoryBudget>& budget = dispatcher_->options().memory;
  const int64_t memory_bytes = MemoryBytes(*model);
  MemoryCharge state_charge(budget, MemoryUse::kState);
  if (!state_charge.Promise(kStreamBytes + memory_bytes, MemoryLevel::kNewStreams) ||
      budget->RoomAtRest(MemoryLevel::kLargeWork) < kCopiesInTurn * memory_bytes) {
    state_charge.Release();
    ++counts.rejections[static_cast<size_t>(Cause::kMemory)];
    return budget->Refuse(Work::kStream,
                          absl::StrCat("another stream of ", SizeText(kStreamBytes + memory_bytes)),
                          "open the stream on another replica, or here after a pause");
  }
  absl::StatusOr<StreamMemory> memory = StartingMemory(*model, options);
  if (!memory.ok()) {
    counts.CountError(memory.status().code());
    return memory.status();
  }
  const int64_t memory_cost = model->info().state_size * kMultiplyAddsForStateElement;
  auto stream = std::make_shared<Stream>(Stream{.statistics = &counts,
                                                .first_sequence = memory->next_sequence,
                                                .checkpoint_interval = options.checkpoint_interval,
                                                .resumable = options.resumable,
                                                .sample_rate = options.sample_rate,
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
  if (absl::Status status = dispatcher_->Add(stream); !status.ok()) return status;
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
const Limits& Scheduler::limits() const { return dispatcher_->options().limits; }
Statistics& Scheduler::statistics() { return dispatcher_->statistics(); }
const std::shared_ptr<MemoryBudget>& Scheduler::memory() const {
  return dispatcher_->options().memory;
}

Worker::Worker(Scheduler& scheduler)
    : batch_(std::make_unique<Batch>(*scheduler.dispatcher_, Lane::kQuick)) {}
Worker::~Worker() = default;
bool Worker::RunBatch() { return batch_->Run(); }

uint64_t FirstSequence(const Stream& stream) { return stream.first_sequence; }

}  // namespace runnel
