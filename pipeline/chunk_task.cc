#include "pipeline/chunk_task.h"

#include <algorithm>

#include "pipeline/audio/sample_rate.h"
#include "pipeline/audio/samples.h"
#include "pipeline/byte_count.h"
#include "pipeline/inputs.h"
#include "pipeline/staged_run.h"

namespace runnel {
namespace {

double WorkOf(std::span<const Job> jobs) {
  // A job with no products takes time too.
  constexpr int64_t kLeastWork = 10'000;
  int64_t work = 0;
  for (const Job& job : jobs) work += job.plan->multiply_adds() + kLeastWork;
  return static_cast<double>(work);
}

}  // namespace

FinishedJobs::FinishedJobs(std::span<const Job> jobs, std::chrono::nanoseconds time) : rest_(jobs) {
  if (time.count() > 0) nanoseconds_for_work_ = static_cast<double>(time.count()) / WorkOf(jobs);
}

absl::Status FinishedJobs::Advance(ChunkTask& task) {
  const std::span<const Job> own = rest_.first(task.job_count());
  rest_ = rest_.subspan(own.size());
  const double share = nanoseconds_for_work_ > 0 ? nanoseconds_for_work_ * WorkOf(own) : 0;
  return task.Advance(own, std::chrono::nanoseconds(static_cast<int64_t>(share)));
}

ChunkTask::ChunkTask() = default;
ChunkTask::ChunkTask(ChunkTask&&) noexcept = default;
ChunkTask& ChunkTask::operator=(ChunkTask&&) noexcept = default;
ChunkTask::~ChunkTask() = default;

absl::Status ChunkTask::Begin(const ServedModel& model, StreamMemory& memory, const Chunk& chunk) {
  model_ = &model;
  memory_ = &memory;
  position_ = memory.position;
  pads_ = chunk.pads;
  reserved_ = false;
  outputs_.clear();
  const std::vector<TensorSpec>& specs = model.info().inputs;
  if (absl::Status status = MatchInputs(specs, chunk.inputs, given_); !status.ok()) return status;
  if (is_staged() && staged_ == nullptr) staged_ = std::make_unique<StagedRun>();

  absl::Status status;
  if (!model.framed()) {
    status = CheckSampleRate(model, chunk.sample_rate, chunk.encoding);
    status.Update(CheckEncodingIsUsed(chunk));
  }
  if (status.ok() && is_staged()) status = staged_->Begin(model, memory, chunk, given_);
  if (!status.ok()) return status;
  count_ = model.framed() ? staged_->count() : chunk.pads ? 0 : 1;
  if (memory.replays_without_running()) count_ = 0;
  done_ = count_ == 0;
  if (done_ || model.is_pipeline()) return absl::OkStatus();

  inputs_.resize(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (const FramedInput* framed = model.FindFramed(i)) {
      inputs_[i] = staged_->ExampleWindow(*framed);
      continue;
    }
    if (given_[i] == nullptr && !specs[i].unused) return MissingInput(specs[i]);
    inputs_[i] = given_[i] != nullptr ? *given_[i] : TensorView{};
    if (given_[i] == nullptr || given_[i]->type == specs[i].type) continue;
    if (status = DecodeInput(i, chunk.encoding); !status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status ChunkTask::DecodeInput(size_t input, Encoding encoding) {
  const TensorSpec& spec = model_->info().inputs[input];
  if (decoded_.size() < inputs_.size()) decoded_.resize(inputs_.size());
  auto& [values, converted] = decoded_[input];
  TensorView& tensor = inputs_[input];
  const absl::StatusOr<bool> decoded = DecodeUnframed(*model_, spec, tensor, encoding, values);
  if (!decoded.value_or(false)) return decoded.status();
  tensor = {spec.type, tensor.shape, std::as_bytes(std::span(values))};
  if (spec.type == DataType::kFloat32) return absl::OkStatus();
  converted.resize(values.size() * ByteSize(spec.type));
  FromFloats(values, spec.type, converted.data());
  tensor.bytes = converted;
  return absl::OkStatus();
}

int64_t ChunkTask::ResultBytes(int64_t bytes_of_run) const {
  return model_->is_pipeline() ? staged_->PipelineResultBytes() : count_ * bytes_of_run;
}

bool ChunkTask::copies_state() const { return is_staged() && staged_->copies_state(); }

absl::Status ChunkTask::Reserve(const ChunkPlan* plan, int64_t max_bytes, bool timed) {
  plan_ = plan;
  reserved_ = true;
  if (is_staged()) {
    staged_->flow().set_alone(alone_);
    absl::Status status = staged_->Start(plan, inputs_, max_bytes, timed);
    return status.ok() ? RunStages() : status;
  }
  const std::vector<TensorSpec>& specs = model_->info().outputs;
  const std::span<const Shape> shapes = plan->output_shapes();
  buffers_.resize(specs.size());
  outputs_.resize(specs.size());
  output_data_.resize(specs.size());
  lengths_.resize(specs.size());
  int64_t room = max_bytes;
  for (size_t i = 0; i < specs.size(); ++i) {
    std::vector<std::byte>& buffer = buffers_[i].bytes;
    const size_t bytes = ByteCount(specs[i].type, shapes[i]);
    room -= static_cast<int64_t>(bytes);
    if (room < 0) return ResultsTooLarge(max_bytes);
    if (buffer.size() < bytes) buffer.resize(bytes);
    outputs_[i] = {specs[i].type, shapes[i], std::span(buffer).first(bytes)};
    output_data_[i] = buffer.data();
  }
  input_data_.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) input_data_[i] = inputs_[i].bytes.data();
  return absl::OkStatus();
}

absl::Status ChunkTask::RunStages() {
  absl::Status status = staged_->Run();
  done_ = status.ok() && staged_->flow().job_count() == 0;
  if (done_) staged_->ListOutputs(outputs_);
  return status;
}

int64_t ChunkTask::job_count() const { return is_staged() ? staged_->flow().job_count() : 1; }

const ChunkPlan& ChunkTask::job_plan() const {
  return is_staged() ? staged_->flow().job_plan() : *plan_;
}

void ChunkTask::AddJobs(std::vector<Job>& jobs) {
  if (is_staged()) return staged_->flow().AddJobs(jobs);
  jobs.push_back({.plan = plan_,
                  .inputs = input_data_,
                  .outputs = output_data_,
                  .state = &memory_->state,
                  .lengths = lengths_});
}

absl::Status ChunkTask::Advance(std::span<const Job> jobs, std::chrono::nanoseconds time) {
  for (const Job& job : jobs) {
    if (!job.status.ok()) return is_staged() ? staged_->InStage(job.status) : job.status;
  }
  if (is_staged()) {
    staged_->flow().AddJobTime(time);
    return RunStages();
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::optional<int> axis = plan_->LengthAxis(i);
    if (!axis) continue;
    Shape& shape = buffers_[i].shape = plan_->output_shapes()[i];
    shape[*axis] = lengths_[i];
    TensorView& output = outputs_[i];
    output = {output.type, shape, output.bytes.first(ByteCount(output.type, shape))};
  }
  done_ = true;
  return absl::OkStatus();
}

absl::Status ChunkTask::Commit() {
  if (is_staged()) {
    if (absl::Status status = staged_->Commit(/*ran=*/count_ > 0); !status.ok()) return status;
  }
  if (!model_->framed() && !pads_) ++memory_->position;
  return absl::OkStatus();
}

std::span<const std::chrono::nanoseconds> ChunkTask::stage_times() const {
  if (!model_->is_pipeline() || !reserved_) return {};
  return staged_->flow().times();
}

int64_t ChunkTask::bytes() const {
  size_t bytes = 0;
  for (const Decoded& decoded : decoded_) bytes += decoded.values.capacity() * sizeof(float);
  for (const Output& buffer : buffers_) bytes += buffer.bytes.capacity();
  return static_cast<int64_t>(bytes) + (staged_ != nullptr ? staged_->bytes() : 0);
}

}  // namespace runnel
