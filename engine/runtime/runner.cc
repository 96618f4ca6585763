#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "engine/model.h"
#include "engine/runtime/chunk_plan.h"
#include "engine/runtime/executor.h"

namespace runnel {
namespace {

// One run of one bound plan for one job.
struct Part {
  const BoundPlan* bound;
  Job* job;
  int64_t grains;
  // How many parts of this length come before it in its job.
  int64_t turn;
  // In grains.
  int64_t start;

  // Equal for the parts that share a batch, and rising through each job.
  auto order() const { return std::tuple(-grains, turn, reinterpret_cast<uintptr_t>(bound)); }
};

// State to put back if a job does not get to its end.
struct Backup {
  Job* job;
  size_t offset;
};

const ChunkPlanImpl& ChunkPlanOf(const Job& job) {
  return static_cast<const ChunkPlanImpl&>(*job.plan);
}

// Whether the executor can work on the caller's own memory.
bool IsDirect(const TensorLayout& layout, const void* elements) {
  return layout.IsFloatRun() && reinterpret_cast<uintptr_t>(elements) % alignof(float) == 0;
}

bool SuitsItsPlan(const Job& job) {
  const ChunkPlanImpl& chunk_plan = ChunkPlanOf(job);
  return (job.state != nullptr ? std::ssize(*job.state) : 0) == chunk_plan.model->info.state_size &&
         job.inputs.size() == chunk_plan.inputs.size() &&
         job.outputs.size() == chunk_plan.outputs.size();
}

float* StateOf(const Job& job) { return job.state != nullptr ? job.state->data() : nullptr; }

// Calls `copy(byte offset in the tensor, words)` for each row of a part, and returns all of them.
template <class Copy>
std::span<float> ForEachRow(const TensorLayout& layout, const Part& part, float* floats,
                            Copy copy) {
  const int64_t size = layout.PartSize(part.grains) * WordsPerElement(layout.type);
  const size_t element = ByteSize(layout.type);
  for (int64_t row = 0; row < layout.rows; ++row) {
    copy((row * layout.row_size + part.start * layout.per_grain) * element,
         std::span(floats + row * size, size));
  }
  return std::span(floats, layout.rows * size);
}

// Writes as much of each row as the run has filled, with no gaps, and returns that length.
int64_t WriteRagged(const TensorLayout& layout, const float* words, void* elements) {
  const int64_t each = WordsPerElement(layout.type);
  const DataType held = HeldAs(layout.type);
  const int64_t length =
      CastDatum(ReadDatum(held, words + layout.Elements(0) * each), held, DataType::kInt64);
  const int64_t size = std::clamp<int64_t>(length * layout.per_position, 0, layout.row_size);
  for (int64_t row = 0; row < layout.rows; ++row) {
    FromWords({words + row * layout.row_size * each, static_cast<size_t>(size * each)}, layout.type,
              static_cast<std::byte*>(elements) + row * size * ByteSize(layout.type));
  }
  return length;
}

absl::Status Explain(const Fault& fault, const BoundPlan& bound, const ModelInfo& info) {
  if (fault.kind == Fault::Kind::kInput) {
    return absl::InvalidArgumentError(
        absl::StrCat("input '", info.inputs[bound.inputs[fault.index]].name,
                     "' holds a NaN or an infinity; expected finite numbers"));
  }
  if (fault.kind == Fault::Kind::kState) {
    return absl::InvalidArgumentError(
        absl::StrCat("the chunk would put a NaN or an infinity in state '",
                     info.state[bound.state[fault.index]].name, "', which was left as it was"));
  }
  return absl::InvalidArgumentError(*fault.message);
}

bool ShareState(const Job& a, const Job& b) {
  return a.state == b.state && a.state != nullptr && !a.state->empty();
}

bool IsOneRun(const ChunkPlanImpl& chunk_plan) {
  return chunk_plan.runs.size() == 1 && chunk_plan.runs[0].repeats == 1 &&
         chunk_plan.advances_state;
}

template <class T>
void GrowTo(std::vector<T>& items, size_t size) {
  if (items.size() < size) items.resize(size);
}

}  // namespace

// Every vector keeps its memory from run to run.
struct Runner::Workspace {
  void RunSeries(std::span<Job> jobs);
  void Run(std::span<Job> jobs);
  void Execute(const Plan& plan, std::span<StreamData> batch, const Job& first);
  bool RunPlain(std::span<Job> jobs);
  void Add(Job& job);
  void RunBatch(std::span<const Part> batch);
  void MakeRoom(std::span<const Part> batch);
  float* StageInputs(const Part& part, const void** pointers, float* room);
  void Finish(const Part& part, const StreamData& stream);
  void RestoreState();

  Executor executor;
  // Whether the jobs in hand are of one stream.
  bool in_series = false;
  std::vector<Part> parts;
  std::vector<Backup> backups;
  std::vector<float> saved_state;
  // For the batch in hand.
  std::vector<const Part*> running;
  std::vector<StreamData> streams;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<float> staging;
};

void Runner::Workspace::Execute(const Plan& plan, std::span<StreamData> batch, const Job& first) {
  in_series ? executor.RunSeries(plan, batch, first.state->size()) : executor.Run(plan, batch);
}

// Most batches share one plain plan. For a small model, sorting and staging them would cost more
// than the arithmetic. Returns false, with nothing done, for any other batch.
bool Runner::Workspace::RunPlain(std::span<Job> jobs) {
  const ChunkPlanImpl& chunk_plan = ChunkPlanOf(jobs.front());
  if (!chunk_plan.is_plain) return false;
  GrowTo(streams, jobs.size());
  StreamData* next = streams.data();
  for (const Job& job : jobs) {
    if (job.plan != &chunk_plan || !SuitsItsPlan(job) || !job.status.ok()) return false;
    uintptr_t addresses = 0;
    for (const void* input : job.inputs) addresses |= reinterpret_cast<uintptr_t>(input);
    for (const void* output : job.outputs) addresses |= reinterpret_cast<uintptr_t>(output);
    if (addresses % alignof(float) != 0) return false;
    *next++ = {job.inputs.data(), job.outputs.data(), StateOf(job)};
  }
  const BoundPlan& bound = *chunk_plan.runs.front().bound;
  Execute(*bound.plan, {streams.data(), next}, jobs.front());
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (streams[i].fault.kind != Fault::Kind::kNone) {
      jobs[i].status = Explain(streams[i].fault, bound, chunk_plan.model->info);
    }
  }
  return true;
}

void Runner::Workspace::Add(Job& job) {
  const ChunkPlanImpl& chunk_plan = ChunkPlanOf(job);
  if (!SuitsItsPlan(job)) {
    job.status =
        absl::InvalidArgumentError("the job's tensors or state are not those of its plan's model");
    return;
  }
  if (!job.status.ok()) job.status = absl::OkStatus();
  const size_t earlier = parts.size();
  int64_t start = 0;
  for (const PlanRun& run : chunk_plan.runs) {
    for (int64_t turn = 0; turn < run.repeats; ++turn, start += run.grains) {
      parts.push_back({run.bound.get(), &job, run.grains, turn, start});
    }
  }
  if (chunk_plan.runs.empty()) {
    for (size_t i = 0; i < job.outputs.size(); ++i) {
      const TensorLayout& layout = chunk_plan.outputs[i];
      std::fill_n(static_cast<std::byte*>(job.outputs[i]),
                  layout.rows * layout.row_size * ByteSize(layout.type), std::byte{0});
    }
  }
  if (job.state != nullptr && (parts.size() > earlier + 1 || !chunk_plan.advances_state)) {
    backups.push_back({&job, saved_state.size()});
    saved_state.insert(saved_state.end(), job.state->begin(), job.state->end());
  }
}

// Pointers into these vectors are handed out next, so they cannot grow after this.
void Runner::Workspace::MakeRoom(std::span<const Part> batch) {
  size_t floats = 0;
  for (const Part& part : batch) {
    const ChunkPlanImpl& chunk_plan = ChunkPlanOf(*part.job);
    const auto add = [&](const TensorLayout& layout, const void* elements) {
      if (!IsDirect(layout, elements)) floats += layout.Words(part.grains);
    };
    for (const int i : part.bound->inputs) add(chunk_plan.inputs[i], part.job->inputs[i]);
    for (size_t i = 0; i < chunk_plan.outputs.size(); ++i) {
      add(chunk_plan.outputs[i], part.job->outputs[i]);
    }
  }
  const BoundPlan& bound = *batch.front().bound;
  GrowTo(staging, floats);
  GrowTo(inputs, batch.size() * bound.inputs.size());
  GrowTo(outputs, batch.size() * bound.output_shapes.size());
}

// Returns what is left of `room`.
float* Runner::Workspace::StageInputs(const Part& part, const void** pointers, float* room) {
  const ChunkPlanImpl& chunk_plan = ChunkPlanOf(*part.job);
  for (const int i : part.bound->inputs) {
    const TensorLayout& layout = chunk_plan.inputs[i];
    const void* elements = part.job->inputs[i];
    if (IsDirect(layout, elements)) {
      *pointers++ = static_cast<const float*>(elements) + part.start * layout.per_grain;
      continue;
    }
    const std::span<float> floats =
        ForEachRow(layout, part, room, [&](size_t offset, std::span<float> row) {
          ToWords(layout.type, static_cast<const std::byte*>(elements) + offset, row);
        });
    *pointers++ = room;
    room += floats.size();
  }
  return room;
}

void Runner::Workspace::RunBatch(std::span<const Part> batch) {
  MakeRoom(batch);
  running.clear();
  streams.clear();
  const BoundPlan& bound = *batch.front().bound;
  float* room = staging.data();
  for (const Part& part : batch) {
    Job& job = *part.job;
    const void** in = inputs.data() + streams.size() * bound.inputs.size();
    void** out = outputs.data() + streams.size() * job.outputs.size();
    if (!job.status.ok()) continue;
    room = StageInputs(part, in, room);
    for (size_t i = 0; i < job.outputs.size(); ++i) {
      const TensorLayout& layout = ChunkPlanOf(job).outputs[i];
      out[i] = IsDirect(layout, job.outputs[i])
                   ? static_cast<float*>(job.outputs[i]) + part.start * layout.per_grain
                   : std::exchange(room, room + layout.Words(part.grains));
    }
    running.push_back(&part);
    streams.push_back({in, out, StateOf(job)});
  }
  if (streams.empty()) return;
  Execute(*bound.plan, streams, *batch.front().job);
  for (size_t i = 0; i < streams.size(); ++i) Finish(*running[i], streams[i]);
}

void Runner::Workspace::Finish(const Part& part, const StreamData& stream) {
  Job& job = *part.job;
  const ChunkPlanImpl& chunk_plan = ChunkPlanOf(job);
  if (stream.fault.kind != Fault::Kind::kNone) {
    job.status = Explain(stream.fault, *part.bound, chunk_plan.model->info);
    return;
  }
  for (size_t i = 0; i < job.outputs.size(); ++i) {
    const TensorLayout& layout = chunk_plan.outputs[i];
    if (IsDirect(layout, job.outputs[i])) continue;
    if (layout.length_axis) {
      const int64_t length =
          WriteRagged(layout, static_cast<float*>(stream.outputs[i]), job.outputs[i]);
      if (i < job.lengths.size()) job.lengths[i] = length;
      continue;
    }
    ForEachRow(layout, part, static_cast<float*>(stream.outputs[i]),
               [&](size_t offset, std::span<float> row) {
                 FromWords(row, layout.type, static_cast<std::byte*>(job.outputs[i]) + offset);
               });
  }
}

void Runner::Workspace::RestoreState() {
  for (const auto& [job, offset] : backups) {
    if (job->status.ok() && ChunkPlanOf(*job).advances_state) continue;
    std::copy_n(saved_state.data() + offset, job->state->size(), job->state->data());
  }
}

void Runner::Workspace::Run(std::span<Job> jobs) {
  if (jobs.empty() || RunPlain(jobs)) return;
  parts.clear();
  backups.clear();
  saved_state.clear();
  for (Job& job : jobs) Add(job);
  if (!std::ranges::is_sorted(parts, {}, &Part::order)) std::ranges::sort(parts, {}, &Part::order);
  for (auto first = parts.begin(); first != parts.end();) {
    const auto last = std::find_if(
        first, parts.end(), [&](const Part& part) { return part.order() != first->order(); });
    RunBatch({first, last});
    first = last;
  }
  RestoreState();
}

void Runner::Workspace::RunSeries(std::span<Job> jobs) {
  while (!jobs.empty()) {
    size_t count = 1;
    const ChunkPlanImpl& chunk_plan = ChunkPlanOf(jobs.front());
    while (IsOneRun(chunk_plan) && count < jobs.size() && jobs[count].plan == &chunk_plan) ++count;
    in_series = count > 1;
    Run(jobs.first(count));
    jobs = jobs.subspan(count);
  }
}

Runner::Runner() : workspace_(std::make_unique<Workspace>()) {}
Runner::~Runner() = default;

void Runner::Run(std::span<Job> jobs) {
  for (auto next = jobs.begin(); next != jobs.end();) {
    const auto series = std::adjacent_find(next, jobs.end(), ShareState);
    workspace_->in_series = false;
    workspace_->Run({next, series});
    next = std::find_if_not(series, jobs.end(),
                            [&](const Job& job) { return ShareState(job, *series); });
    workspace_->RunSeries({series, next});
  }
}

}  // namespace runnel
