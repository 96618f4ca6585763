#include "pipeline/staged_run.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/wording.h"
#include "pipeline/audio/samples.h"
#include "pipeline/byte_count.h"
#include "pipeline/inputs.h"
#include "pipeline/stream_start.h"

namespace runnel {
namespace {

// What a slice's signals hold together. It stays in L2 for a batch of streams.
constexpr int64_t kSliceBytes = 128 << 10;

}  // namespace

absl::Status StagedRun::Begin(const ServedModel& model, StreamMemory& memory, const Chunk& chunk,
                              std::span<const TensorView* const> given) {
  model_ = &model;
  memory_ = &memory;
  closes_ = chunk.pads && model.is_pipeline();
  count_ = 1;
  advance_ = length_ = 0;
  if (!model.framed()) return absl::OkStatus();
  if (absl::Status status = conversion_.Begin(model, memory, chunk); !status.ok()) return status;
  samples_.resize(model.framed_inputs.size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    const FramedInput& framed = model.framed_inputs[i];
    const TensorView* piece = chunk.pads && !closes_ ? nullptr : given[framed.input];
    if (piece == nullptr && !chunk.pads) return MissingInput(model.info().inputs[framed.input]);
    absl::Status status = conversion_.Read(i, piece, chunk.pads, samples_[i]);
    if (!status.ok()) return status;
    const int64_t length = std::ssize(samples_[i]) / framed.channels;
    if (i > 0 && length != length_) return UnequalPieces(model, framed, length, length_);
    length_ = length;
  }
  advance_ = length_;
  if (model.is_pipeline()) return absl::OkStatus();

  const int64_t hop = memory.replay ? memory.replay->hop : model.framed_inputs.front().frame.hop;
  const int64_t waiting = PartialHop(model, memory);
  if (chunk.pads) {
    length_ += (hop - (waiting + length_) % hop) % hop;
    for (size_t i = 0; i < samples_.size(); ++i) {
      samples_[i].resize(length_ * model.framed_inputs[i].channels);
    }
  }
  count_ = (waiting + length_) / hop;
  advance_ = count_ * hop;
  return absl::OkStatus();
}

TensorView StagedRun::ExampleWindow(const FramedInput& framed) {
  const std::vector<TensorSpec>& specs = model_->info().inputs;
  if (example_windows_.size() < specs.size()) example_windows_.resize(specs.size());
  std::vector<std::byte>& zeros = example_windows_[framed.input];
  zeros.resize(ByteCount(specs[framed.input].type, framed.shape));
  return {specs[framed.input].type, framed.shape, zeros};
}

int64_t StagedRun::PipelineResultBytes() const {
  const StageGraph& graph = *model_->stages;
  const int64_t samples = length_ + graph.delay;
  int64_t bytes = 0;
  for (const SignalId id : graph.outputs) {
    const SignalSpec& signal = graph.signals[id];
    const bool is_audio = signal.content == Content::kAudio;
    bytes += (is_audio ? conversion_.AtCallersRate(samples) : samples / signal.period) *
             signal.item_bytes();
  }
  return bytes;
}

bool StagedRun::copies_state() const {
  return count_ > 1 || model_->is_pipeline() || !model_->overlapped_outputs.empty();
}

// Also settles the results' shapes, and how long a slice is.
absl::Status StagedRun::CheckPlan(const ChunkPlan& plan) {
  const std::vector<TensorSpec>& specs = model_->info().outputs;
  int64_t result_bytes = 0;
  int64_t run_bytes = 1;
  for (size_t i = 0; i < specs.size(); ++i) {
    const OverlappedOutput* overlapped = model_->FindOverlapped(i);
    const Shape& given = plan.output_shapes()[i];
    if (plan.LengthAxis(i)) {
      const WordingScope wording(model_->wording);
      return absl::InvalidArgumentError(
          absl::StrCat("the run decides the length of output ", Quoted(specs[i].name),
                       ", so its results cannot be stacked or overlapped; leave it out with ",
                       Mention(setting::kOutput), ", or serve the model without ",
                       Mention(setting::kFrame), " and ", Mention(setting::kOverlapAdd)));
    }
    if (overlapped != nullptr && ElementCount(given) != overlapped->block) {
      return absl::InvalidArgumentError(
          absl::StrCat("this chunk makes output ", Quoted(specs[i].name), " ", ShapeText(given),
                       "; overlap-add expects blocks of ", overlapped->block, " samples"));
    }
    const Shape& each = overlapped != nullptr ? overlapped->shape : given;
    Shape& shape = results_[i].shape;
    shape.assign(model_->framed() ? 1 : 0, count_);
    shape.insert(shape.end(), each.begin(), each.end());
    result_bytes += ByteCount(specs[i].type, shape);
    if (result_bytes > max_bytes_) return ResultsTooLarge(max_bytes_);
    results_[i].bytes.reserve(ByteCount(specs[i].type, shape));
    run_bytes += ByteCount(specs[i].type, given);
  }
  const int64_t hop = model_->framed() ? model_->framed_inputs.front().frame.hop : 1;
  slice_ = std::max<int64_t>(kSliceBytes / (run_bytes + hop * int64_t{sizeof(float)}), 1) * hop;
  return absl::OkStatus();
}

absl::Status StagedRun::Start(const ChunkPlan* plan, std::span<const TensorView> inputs,
                              int64_t max_bytes, bool timed) {
  const StageGraph& graph = *model_->stages;
  inputs_ = model_->is_pipeline() ? std::span<const TensorView>() : inputs;
  max_bytes_ = max_bytes;
  results_.resize(graph.outputs.size());
  for (Result& result : results_) result.bytes.clear();
  if (model_->is_pipeline()) {
    slice_ = std::max<int64_t>(kSliceBytes / graph.bytes_for_sample, 1);
  } else if (absl::Status status = CheckPlan(*plan); !status.ok()) {
    return status;
  }
  flow_.Begin(graph, *memory_, plan, timed);
  if (!copies_state()) flow_.UseStateInPlace();
  fed_ = 0;
  StartSlice();
  return absl::OkStatus();
}

void StagedRun::StartSlice() {
  const int64_t count = std::min(slice_, length_ - fed_);
  flow_.StartSlice(closes_ && fed_ + count == length_);
  for (size_t i = 0; i < inputs_.size(); ++i) flow_.signal(i).data = inputs_[i].bytes.data();
  if (!model_->framed()) flow_.signal(inputs_.size()).count = 1;
  for (size_t i = 0; i < model_->framed_inputs.size(); ++i) {
    const FramedInput& framed = model_->framed_inputs[i];
    Signal& signal = flow_.signal(framed.input);
    signal.data = reinterpret_cast<const std::byte*>(samples_[i].data() + fed_ * framed.channels);
    signal.stride = framed.channels * int64_t{sizeof(float)};
    signal.count = count;
  }
  fed_ += count;
}

absl::Status StagedRun::GatherSlice() {
  const StageGraph& graph = *model_->stages;
  int64_t bytes = 0;
  for (size_t i = 0; i < results_.size(); ++i) {
    const SignalSpec& spec = graph.signals[graph.outputs[i]];
    const Signal& signal = flow_.signal(graph.outputs[i]);
    std::vector<std::byte>& out = results_[i].bytes;
    if (spec.content == Content::kAudio) {
      const std::span samples(signal.floats(0), signal.count);
      if (!AllFinite(samples)) return NotFinite(spec.name);
      conversion_.Write(graph.outputs[i], samples, signal.first, flow_.closes(), out);
    } else if (!model_->is_pipeline() || signal.stride == spec.item_bytes()) {
      out.insert(out.end(), signal.item(0), signal.item(signal.count));
    } else {
      for (int64_t k = 0; k < signal.count; ++k) {
        out.insert(out.end(), signal.item(k), signal.item(k) + spec.item_bytes());
      }
    }
    bytes += std::ssize(out);
  }
  return bytes > max_bytes_ ? ResultsTooLarge(max_bytes_) : absl::OkStatus();
}

absl::Status StagedRun::Run() {
  for (;; StartSlice()) {
    if (absl::Status status = flow_.Run(); !status.ok() || flow_.job_count() > 0) return status;
    if (absl::Status status = GatherSlice(); !status.ok() || fed_ == length_) return status;
  }
}

absl::Status StagedRun::InStage(const absl::Status& status) const {
  if (!model_->is_pipeline()) return status;
  const std::string& name = model_->stages->described[flow_.stage_in_hand()].name;
  return {status.code(), absl::StrCat("stage ", Quoted(name), ": ", status.message())};
}

void StagedRun::ListOutputs(std::vector<TensorView>& outputs) {
  const StageGraph& graph = *model_->stages;
  outputs.resize(results_.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    auto& [shape, bytes] = results_[i];
    DataType type = model_->info().outputs[i].type;
    if (model_->is_pipeline()) {
      const SignalSpec& spec = graph.signals[graph.outputs[i]];
      if (spec.content == Content::kAudio) type = conversion_.written_type();
      shape.assign(1, std::ssize(bytes) / ByteCount(type, spec.shape));
      shape.insert(shape.end(), spec.shape.begin(), spec.shape.end());
    }
    outputs[i] = {type, shape, bytes};
  }
}

absl::Status StagedRun::Commit(bool ran) {
  if (closes_) {
    return ResetMemory(*model_, {}, *memory_);
  }
  if (ran) {
    if (absl::Status status = flow_.Commit(); !status.ok()) return status;
  }
  for (size_t i = 0; !ran && i < model_->framed_inputs.size(); ++i) {
    std::vector<float>& held = memory_->samples[i];
    held.insert(held.end(), samples_[i].begin(), samples_[i].end());
    held.erase(held.begin(), held.begin() + advance_ * model_->framed_inputs[i].channels);
    // One long piece must not leave its size behind.
    if (advance_ > 0) held.shrink_to_fit();
  }
  if (model_->framed()) conversion_.Commit(*memory_);
  memory_->position += advance_;
  return absl::OkStatus();
}

int64_t StagedRun::bytes() const {
  size_t bytes = 0;
  for (const std::vector<float>& samples : samples_) bytes += samples.capacity() * sizeof(float);
  for (const Result& result : results_) bytes += result.bytes.capacity();
  for (const std::vector<std::byte>& zeros : example_windows_) bytes += zeros.capacity();
  return static_cast<int64_t>(bytes) + conversion_.bytes() + flow_.bytes();
}

}  // namespace runnel
