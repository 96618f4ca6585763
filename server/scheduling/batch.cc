#include "server/scheduling/batch.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "pipeline/checkpoint.h"
#include "pipeline/named_state.h"
#include "pipeline/stream_start.h"

namespace runnel {
namespace {

// About a third of a millisecond.
constexpr int64_t kSlowChunkMultiplyAdds = 16'000'000;
// One part in this of the memory limit, for all threads of a lane.
constexpr int64_t kKeptShare = 32;
// Enough for a batch of long chunks, which would otherwise fault all of their pages in anew.
constexpr int64_t kKeptTaskBytes = 64 << 20;
// Samples that take about as long to decode and resample.
constexpr int64_t kSlowSampleBytes = 128 << 10;

int64_t Nanoseconds(Clock::duration duration) { return std::chrono::nanoseconds(duration).count(); }

absl::Status CheckSequence(const Request& request, uint64_t expected) {
  if (request.sequence.value_or(expected) == expected) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("got number ", *request.sequence, "; expected ", expected,
                   ". After a failed chunk, send its number again or skip it"));
}

int64_t InputBytes(const Request& request) {
  int64_t bytes = 0;
  for (const NamedTensor& input : request.inputs) bytes += std::ssize(input.tensor.bytes);
  return bytes;
}

void SetPlan(Stream& stream, std::shared_ptr<const ChunkPlan> plan) {
  stream.plan = std::move(plan);
  if (stream.plan == nullptr) return;
  stream.multiply_adds = stream.plan->multiply_adds();
  stream.run_memory = RunMemoryOf(stream.model->info(), *stream.plan);
}

// Takes what the stream has waited for. An error is its request's answer.
absl::Status EndWait(Stream& stream) {
  const Wait wait = *std::exchange(stream.wait, std::nullopt);
  if (!wait.refusal.ok() || wait.compilation == nullptr) return wait.refusal;
  if (wait.compilation->plan.ok()) SetPlan(stream, *wait.compilation->plan);
  return wait.compilation->plan.status();
}

// Empty during a replay.
std::string Checkpoint(const Stream& stream) {
  if (stream.memory.replay) return "";
  ++stream.statistics->checkpoints;
  return WriteCheckpoint(*stream.model, stream.memory);
}

}  // namespace

Batch::Batch(Dispatcher& dispatcher, Lane lane)
    : dispatcher_(dispatcher),
      lane_(lane),
      budget_(*dispatcher.options().memory),
      kept_bytes_(budget_.limit() / kKeptShare / dispatcher.options().workers),
      runner_(dispatcher.options().memory, kept_bytes_) {}

bool Batch::Run() {
  const auto now = dispatcher_.options().now;
  started_ = computed_ = now();
  dispatcher_.Take(lane_, started_, turns_);
  if (turns_.empty()) return false;
  ModelStatistics& statistics = *turns_.front().stream->statistics;

  for (const Turn& turn : turns_) Start(turn);
  if (!jobs_.empty()) {
    if (!running_.front()->stage_nanoseconds.empty()) computing_ = now();
    runner_.Run(jobs_);
    computed_ = now();
    statistics.batch_size.Add(std::ssize(running_));
    statistics.compute_time.Add(Nanoseconds(computed_ - started_));
    FinishJobs();
  }
  statistics.queue_wait.Add(waits_);
  statistics.latency.Add(latencies_);
  for (StreamListener* listener : told_) listener->Flush();
  for (Stream* stream : spent_) stream->working_charge.Release();
  dispatcher_.Return(lane_, computed_, turns_);
  dispatcher_.notices().Deliver();

  jobs_.clear();
  running_.clear();
  multiply_adds_ = 0;
  waits_.clear();
  latencies_.clear();
  told_.clear();
  spent_.clear();
  released_.clear();
  return true;
}

void Batch::Start(const Turn& turn) {
  Stream& stream = *turn.stream;
  if (std::exchange(stream.blank, false)) {
    stream.memory = *NewMemory(*stream.model, stream.memory.seed, {});
    stream.state_charge.Settle(stream.state_charge.bytes());
  }
  if (stream.request == nullptr) return End(stream);
  if (turn.discard) return Reply(stream, absl::CancelledError("the stream has ended"));
  if (stream.wait) {
    if (absl::Status status = EndWait(stream); !status.ok())
      return Reply(stream, std::move(status));
  }
  Advance(stream);
  // If those who have yet to run kept their promises, there might be too little left for any to.
  const bool put_off =
      stream.request != nullptr && (running_.empty() || running_.back() != &stream);
  if (put_off && stream.working_charge.bytes() > 0) {
    stream.working_charge.Settle(stream.task != nullptr ? stream.task->bytes() : 0);
  }
}

bool Batch::Afford(Stream& stream, int64_t bytes) {
  if (bytes < kLeastCountedBytes || PromiseWorkingMemory(stream, bytes, budget_)) return true;
  if (bytes > budget_.RoomAtRest(budget_.LevelFor(bytes))) {
    Reply(stream, NoMemoryToRun(budget_, bytes));
  } else {
    stream.wait = {.bytes = bytes};
  }
  return false;
}

void Batch::Advance(Stream& stream) {
  if (stream.task == nullptr) {
    if (!Afford(stream, BytesBesideRun(stream))) return;
    const Action action = stream.request->action;
    if (action == Action::kCheckpoint) return Reply(stream, absl::OkStatus());
    absl::Status status = CheckSequence(*stream.request, stream.memory.next_sequence);
    status.Update(stream.request->refusal);
    if (!status.ok() || action == Action::kSkip) return Reply(stream, std::move(status));
    if (action == Action::kReset) {
      return Reply(stream, ResetMemory(*stream.model, stream.request->inputs, stream.memory));
    }
    if (action == Action::kGetState || action == Action::kSetState) return AccessState(stream);
    if (dispatcher_.options().protect_latency && lane_ == Lane::kQuick && stream.model->framed() &&
        InputBytes(*stream.request) >= kSlowSampleBytes) {
      stream.lane = Lane::kSlow;
      return;
    }
    if (status = BeginChunk(stream); !status.ok()) return Reply(stream, std::move(status));
    if (stream.task->done()) return Reply(stream, stream.task->Commit());
  }
  if (absl::Status status = AddJobs(stream); !status.ok()) Reply(stream, std::move(status));
}

void Batch::AccessState(Stream& stream) {
  const Request& request = *stream.request;
  // It was meant for the old model, and has had its answer.
  if (stream.memory.replays_before_restart()) return Reply(stream, absl::OkStatus());
  if (request.action == Action::kSetState) {
    return Reply(stream, SetStates(*stream.model, request.inputs, stream.memory));
  }
  std::vector<std::string_view> names;
  names.reserve(request.inputs.size());
  for (const NamedTensor& wanted : request.inputs) names.push_back(wanted.name);
  const absl::StatusOr<StateByName> state = GetStates(*stream.model, names, stream.memory);
  if (!state.ok()) return Reply(stream, state.status());
  std::vector<NamedTensor> views;
  for (const auto& [name, tensor] : *state) views.push_back({name, tensor.view()});
  Reply(stream, absl::OkStatus(), views);
}

absl::Status Batch::BeginChunk(Stream& stream) {
  if (spare_tasks_.empty()) {
    stream.task = std::make_unique<ChunkTask>();
  } else {
    stream.task = std::move(spare_tasks_.back());
    spare_tasks_.pop_back();
    spare_bytes_ -= stream.task->bytes();
  }
  waits_.push_back(Nanoseconds(started_ - stream.request->submitted));
  const Request& request = *stream.request;
  return stream.task->Begin(
      *stream.model, stream.memory,
      {.inputs = request.inputs,
       .encoding = request.encoding,
       .pads = request.action == Action::kPad || request.is_last,
       .sample_rate = request.stated_rate != 0 ? request.stated_rate : stream.sample_rate,
       .channels = stream.channels});
}

// Leaves the stream waiting where its plan has to be compiled elsewhere.
absl::Status Batch::FindPlan(Stream& stream) {
  const std::span<const TensorView> inputs = stream.task->inputs();
  if (stream.plan != nullptr && stream.plan->Fits(inputs)) return absl::OkStatus();
  const Model& model = *stream.model->model;
  const bool may_compile = !dispatcher_.options().protect_latency;
  auto plan = may_compile ? model.Prepare(inputs) : model.FindPrepared(inputs);
  if (!plan.ok()) return plan.status();
  SetPlan(stream, *std::move(plan));
  if (stream.plan != nullptr) return absl::OkStatus();
  auto compilation = dispatcher_.compiler().Ask(stream.model->model, inputs, *stream.statistics);
  if (compilation.ok()) stream.wait = {.compilation = *compilation};
  return compilation.status();
}

Lane Batch::LaneFor(const Stream& stream) const {
  const bool slow =
      dispatcher_.options().protect_latency && stream.multiply_adds >= kSlowChunkMultiplyAdds;
  return slow ? Lane::kSlow : Lane::kQuick;
}

bool Batch::Admits(Stream& stream) const {
  stream.lane = LaneFor(stream);
  // The batch was sized by each stream's last turn, and these may be far longer.
  const BatchBounds& bounds = dispatcher_.bounds(lane_);
  return stream.lane == lane_ &&
         (multiply_adds_ < 2 * bounds.multiply_adds || std::ssize(running_) < bounds.step);
}

// A stream that gets no job and no error has been answered, or keeps its request for a later turn.
absl::Status Batch::AddJobs(Stream& stream) {
  ChunkTask& task = *stream.task;
  const ServedModel& model = *stream.model;
  const int64_t result_bytes = dispatcher_.options().limits.result_bytes;
  const WorkingMemory& runner_memory = stream.run_memory.runner;
  const auto afford = [&] {
    return Afford(stream, BytesForChunk(stream, result_bytes) + runner_.GrowthFor(runner_memory));
  };
  if (!task.reserved()) {
    if (!model.is_pipeline()) {
      if (absl::Status status = FindPlan(stream); !status.ok() || stream.wait) return status;
      if (!Admits(stream)) return absl::OkStatus();
    }
    if (!afford()) return absl::OkStatus();
    const bool timed = dispatcher_.options().protect_latency;
    absl::Status status = task.Reserve(stream.plan.get(), result_bytes, timed);
    if (!status.ok()) return status;
    if (task.done()) {
      Reply(stream, task.Commit());
      return absl::OkStatus();
    }
  }
  if (model.stages != nullptr) {
    // Each turn may have another plan, and several jobs.
    stream.multiply_adds = task.job_count() * task.job_plan().multiply_adds();
    stream.run_memory.runner = task.job_plan().working_memory();
    stream.run_memory.runner.for_each_job *= task.job_count();
    if (!Admits(stream) || !afford()) return absl::OkStatus();
  }
  runner_.Expect(runner_memory);
  multiply_adds_ += stream.multiply_adds;
  task.AddJobs(jobs_);
  running_.push_back(&stream);
  return absl::OkStatus();
}

void Batch::FinishJobs() {
  const bool timed = !running_.front()->stage_nanoseconds.empty();
  FinishedJobs finished(jobs_, timed ? computed_ - computing_ : Clock::duration());
  for (Stream* stream : running_) {
    ChunkTask& task = *stream->task;
    absl::Status status = finished.Advance(task);
    if (!status.ok() || task.done()) Reply(*stream, status.ok() ? task.Commit() : status);
  }
}

void Batch::Reply(Stream& stream, absl::Status status, std::span<const NamedTensor> state) {
  Request& request = *std::exchange(stream.request, nullptr);
  std::unique_ptr<ChunkTask> task = std::move(stream.task);
  StreamMemory& memory = stream.memory;
  stream.lane = Lane::kQuick;
  stream.wait.reset();
  if (stream.working_charge.bytes() > 0) spent_.push_back(&stream);
  const bool numbered = request.action != Action::kCheckpoint;
  Answer answer{
      .status = std::move(status),
      .sequence = numbered ? request.sequence.value_or(memory.next_sequence) : memory.next_sequence,
      .position = memory.position,
      .state = state};
  std::string checkpoint;
  if (answer.status.ok()) {
    if (task != nullptr) {
      answer.count = task->count();
      answer.position = task->position();
      answer.outputs = task->outputs();
      // Before the answer leaves, so that whoever has seen it finds it counted.
      stream.statistics->chunks += answer.count;
      const auto times = task->stage_times();
      for (size_t i = 0; i < times.size(); ++i) *stream.stage_nanoseconds[i] += times[i].count();
      latencies_.push_back(Nanoseconds(computed_ - request.submitted));
    }
    if (answer.count > 0 && !memory.replay) answer.update = std::exchange(memory.untold_update, {});
    // The client has had this result before, and with it any update that the checkpoint held.
    if (answer.count > 0 && memory.replay) memory.untold_update = OnUpdate::kKeep;
    if (numbered) ++memory.next_sequence;
    const bool caught_up = memory.replay && memory.replay->until == memory.next_sequence;
    if (caught_up && memory.replay->restarts_models) RestartModels(*stream.model, memory);
    if (caught_up) memory.replay.reset();
    stream.listing.SetPosition(memory.position);
    const uint32_t interval = stream.checkpoint_interval;
    if (!numbered || caught_up || (interval > 0 && memory.next_sequence % interval == 0)) {
      answer.checkpoint = checkpoint = Checkpoint(stream);
    }
  } else {
    stream.statistics->CountError(answer.status.code());
    dispatcher_.directory().NoteFailure(stream, answer.status, answer.sequence,
                                        memory.next_sequence);
  }
  stream.listener->OnAnswer(request, answer);
  told_.push_back(stream.listener.get());
  if (task == nullptr || std::ssize(spare_tasks_) >= dispatcher_.bounds(lane_).streams) return;
  if (const int64_t bytes = spare_bytes_ + task->bytes();
      bytes <= std::min(kKeptTaskBytes, kept_bytes_)) {
    spare_bytes_ = bytes;
    spare_tasks_.push_back(std::move(task));
  }
}

void Batch::End(Stream& stream) {
  const Ending ending{stream.end_status, stream.memory.next_sequence,
                      stream.wants_checkpoint ? Checkpoint(stream) : ""};
  // A handle that outlives its stream must not keep the model or the state alive.
  stream.ended = true;
  dispatcher_.directory().Remove(stream);
  stream.memory = {};
  stream.state_charge.Release();
  stream.plan = nullptr;
  stream.model = nullptr;
  --stream.statistics->streams_open;
  --dispatcher_.statistics().streams_open;
  stream.listener->OnEnd(ending);
  told_.push_back(stream.listener.get());
  released_.push_back(std::move(stream.listener));
}

}  // namespace runnel
