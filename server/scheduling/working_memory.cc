#include "server/scheduling/working_memory.h"

#include <absl/strings/str_cat.h>

#include "pipeline/audio/sample_rate.h"
#include "pipeline/byte_count.h"

namespace runnel {
namespace {

// An answer goes from its buffer to a message and then to the wire, and two of those overlap.
constexpr int64_t kCopiesOfAnswer = 2;

bool CheckpointIsDue(const Stream& stream) {
  const StreamMemory& memory = stream.memory;
  const uint64_t next = memory.next_sequence + 1;
  return stream.request->action == Action::kCheckpoint ||
         (memory.replay && memory.replay->until == next) ||
         (stream.checkpoint_interval > 0 && next % stream.checkpoint_interval == 0);
}

}  // namespace

RunMemory RunMemoryOf(const ModelInfo& info, const ChunkPlan& plan) {
  RunMemory memory{.runner = plan.working_memory()};
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    memory.outputs += ByteCount(info.outputs[i].type, plan.output_shapes()[i]);
  }
  return memory;
}

int64_t BytesBesideRun(const Stream& stream) {
  const Request& request = *stream.request;
  int64_t bytes = 0;
  if (kCopiesOfAnswer * stream.memory_bytes >= kLeastCountedBytes) {
    if (CheckpointIsDue(stream)) bytes += kCopiesOfAnswer * stream.memory_bytes;
    // The new state, and each tensor on its way there.
    if (request.action == Action::kReset || request.action == Action::kSetState) {
      bytes += 2 * stream.memory_bytes;
    }
    if (request.action == Action::kGetState) bytes += kCopiesOfAnswer * stream.memory_bytes;
  }
  if (request.action == Action::kChunk && stream.model->framed()) {
    // As they are decoded; and if resampled, with their history and at the model's rate.
    const int64_t stated = request.stated_rate != 0 ? request.stated_rate : stream.sample_rate;
    const int64_t kept = stream.memory.audio.rate;
    const int64_t rate = stated == 0 && kept != 0 ? kept : RateOf(stated, request.encoding);
    const int64_t own = stream.model->sample_rate;
    const int64_t copies = rate == own || !Converts(*stream.model, rate) ? 1 : 3 + own / rate;
    for (const NamedTensor& input : request.inputs) {
      bytes += copies * std::ssize(input.tensor.bytes) /
               static_cast<int64_t>(ByteSize(input.tensor.type)) * int64_t{sizeof(float)};
    }
  }
  return bytes;
}

int64_t BytesForChunk(const Stream& stream, int64_t most_result_bytes) {
  const ChunkTask& task = *stream.task;
  const int64_t results = std::min(task.ResultBytes(stream.run_memory.outputs), most_result_bytes);
  return BytesBesideRun(stream) + kCopiesOfAnswer * results +
         (task.copies_state() ? stream.memory_bytes : 0);
}

bool PromiseWorkingMemory(Stream& stream, int64_t bytes, const MemoryBudget& budget) {
  const int64_t more = bytes - stream.working_charge.bytes();
  return more <= 0 || stream.working_charge.Promise(more, budget.LevelFor(bytes));
}

absl::Status NoMemoryToRun(MemoryBudget& budget, int64_t bytes) {
  return budget.Refuse(Work::kChunk, absl::StrCat("this command, which needs ", SizeText(bytes)),
                       "send less at a time, or try again later");
}

void ChargedRunner::Run(std::span<Job> jobs) {
  runner_->Run(jobs);
  for_jobs_ = std::max(for_jobs_, std::exchange(for_next_jobs_, 0));
  if (for_batch_ + for_jobs_ > kept_bytes_) {
    runner_.emplace();
    for_batch_ = for_jobs_ = 0;
  }
  if (charge_.bytes() != for_batch_ + for_jobs_) charge_.Settle(for_batch_ + for_jobs_);
}

}  // namespace runnel
