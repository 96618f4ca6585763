#include "pipeline/chunk_task.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <functional>

#include "engine/wording.h"
#include "pipeline/inputs.h"
#include "pipeline/samples.h"

namespace runnel {
namespace {

absl::Status Missing(const TensorSpec& spec) {
  return absl::InvalidArgumentError(
      absl::StrCat("input ", Quoted(spec.name), " is missing; expected ",
                   std::string(TypeName(spec.type)), " ", ShapeText(spec.shape)));
}

// From [window, outer, inner], as samples arrive, to the model's [outer, window, inner].
void Deinterleave(std::span<const float> samples, int64_t window, int64_t outer,
                  std::vector<float>& out) {
  const int64_t inner = std::ssize(samples) / window / outer;
  out.resize(samples.size());
  for (int64_t t = 0; t < window; ++t) {
    for (int64_t o = 0; o < outer; ++o) {
      std::copy_n(&samples[(t * outer + o) * inner], inner, &out[(o * window + t) * inner]);
    }
  }
}

// `values` themselves for float32, and otherwise a copy in `room`.
std::span<const std::byte> BytesAs(DataType type, std::span<const float> values,
                                   std::vector<std::byte>& room) {
  if (type == DataType::kFloat32) return std::as_bytes(values);
  room.resize(values.size() * ByteSize(type));
  FromFloats(values, type, room.data());
  return room;
}

}  // namespace

absl::Status ChunkTask::Begin(const ServedModel& model, StreamMemory& memory, const Chunk& chunk) {
  model_ = &model;
  memory_ = &memory;
  plan_ = nullptr;
  position_ = memory.position;
  finished_ = 0;
  outputs_.clear();
  const std::vector<TensorSpec>& specs = model.info().inputs;
  if (absl::Status status = MatchInputs(specs, chunk.inputs, given_); !status.ok()) return status;

  if (model.framed()) {
    if (absl::Status status = GatherSamples(chunk); !status.ok()) return status;
  } else {
    if (absl::Status status = CheckEncodingIsUsed(chunk); !status.ok()) return status;
    count_ = advance_ = chunk.pads ? 0 : 1;
  }
  if (memory.replays_without_running()) count_ = 0;
  if (count_ == 0) return absl::OkStatus();

  inputs_.resize(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (given_[i] == nullptr && !specs[i].unused && model.FindFramed(i) == nullptr) {
      return Missing(specs[i]);
    }
    inputs_[i] = given_[i] != nullptr ? *given_[i] : TensorView{};
    if (given_[i] == nullptr || given_[i]->type == specs[i].type || model.FindFramed(i) != nullptr)
      continue;
    if (absl::Status status = DecodeInput(i, chunk.encoding); !status.ok()) return status;
  }
  CutWindow();
  return absl::OkStatus();
}

absl::Status ChunkTask::DecodeInput(size_t input, Encoding encoding) {
  const TensorSpec& spec = model_->info().inputs[input];
  if (decoded_.size() < inputs_.size()) decoded_.resize(inputs_.size());
  Samples& samples = decoded_[input];
  TensorView& tensor = inputs_[input];
  const absl::StatusOr<bool> decoded =
      DecodeUnframed(*model_, spec, tensor, encoding, samples.values);
  if (!decoded.value_or(false)) return decoded.status();
  tensor = {spec.type, tensor.shape, BytesAs(spec.type, samples.values, samples.converted)};
  return absl::OkStatus();
}

absl::Status ChunkTask::GatherSamples(const Chunk& chunk) {
  const int64_t partial = PartialHop(*model_, *memory_);
  const int64_t hop =
      memory_->replay ? memory_->replay->hop : model_->framed_inputs.front().frame.hop;
  int64_t added = chunk.pads ? (hop - partial % hop) % hop : 0;
  samples_.resize(model_->framed_inputs.size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    const FramedInput& framed = model_->framed_inputs[i];
    const TensorSpec& spec = model_->info().inputs[framed.input];
    std::vector<float>& values = samples_[i].values;
    values = memory_->samples[i];
    if (chunk.pads) {
      values.resize(values.size() + added * framed.channels);
      continue;
    }
    if (given_[framed.input] == nullptr) return Missing(spec);
    absl::Status status =
        AppendSamples(*model_, framed, *given_[framed.input], chunk.encoding, values);
    if (!status.ok()) return status;
    const int64_t length = (std::ssize(values) - std::ssize(memory_->samples[i])) / framed.channels;
    if (i > 0 && length != added) {
      return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(spec.name), " has ", length,
                                                     " samples; expected ", added,
                                                     ", as the other framed inputs have"));
    }
    added = length;
  }
  count_ = (partial + added) / hop;
  advance_ = count_ * hop;
  return absl::OkStatus();
}

void ChunkTask::CutWindow() {
  for (size_t i = 0; i < model_->framed_inputs.size(); ++i) {
    const FramedInput& framed = model_->framed_inputs[i];
    Samples& samples = samples_[i];
    std::span<const float> window = std::span(samples.values)
                                        .subspan(finished_ * framed.frame.hop * framed.channels,
                                                 framed.frame.window * framed.channels);
    if (const int64_t outer = ElementCount(std::span(framed.shape).first(framed.axis)); outer > 1) {
      Deinterleave(window, framed.frame.window, outer, samples.reordered);
      window = samples.reordered;
    }
    const DataType type = model_->info().inputs[framed.input].type;
    inputs_[framed.input] = {type, framed.shape, BytesAs(type, window, samples.converted)};
  }
}

absl::Status ChunkTask::Reserve(const ChunkPlan& plan, int64_t max_bytes) {
  const std::vector<TensorSpec>& specs = model_->info().outputs;
  const std::span<const Shape> shapes = plan.output_shapes();
  buffers_.resize(specs.size());
  outputs_.resize(specs.size());
  int64_t room = max_bytes;
  for (size_t i = 0; i < specs.size(); ++i) {
    const OverlappedOutput* overlapped = model_->FindOverlapped(i);
    if (plan.LengthAxis(i) && (model_->framed() || overlapped != nullptr)) {
      const WordingScope wording(model_->wording);
      return absl::InvalidArgumentError(
          absl::StrCat("the run decides the length of output ", Quoted(specs[i].name),
                       ", so its results cannot be stacked or overlapped; leave it out with ",
                       Mention(setting::kOutput), ", or serve the model without ",
                       Mention(setting::kFrame), " and ", Mention(setting::kOverlapAdd)));
    }
    if (overlapped != nullptr && ElementCount(shapes[i]) != overlapped->block) {
      return absl::InvalidArgumentError(
          absl::StrCat("this chunk makes output ", Quoted(specs[i].name), " ", ShapeText(shapes[i]),
                       "; overlap-add expects blocks of ", overlapped->block, " samples"));
    }
    std::span<const int64_t> shape = overlapped != nullptr ? overlapped->shape : shapes[i];
    Output& buffer = buffers_[i];
    buffer.bytes_each = ElementCount(shape) * ByteSize(specs[i].type);
    const size_t bytes = buffer.bytes_each * count_;
    room -= static_cast<int64_t>(bytes);
    if (room < 0) {
      return absl::OutOfRangeError(absl::StrCat("this chunk's results pass the limit of ",
                                                max_bytes, " bytes; send shorter chunks"));
    }
    if (buffer.bytes.size() < bytes) buffer.bytes.resize(bytes);
    if (model_->framed()) {
      buffer.shape.assign(1, count_);
      buffer.shape.insert(buffer.shape.end(), shape.begin(), shape.end());
      shape = buffer.shape;
    }
    outputs_[i] = {specs[i].type, shape, std::span(buffer.bytes).first(bytes)};
  }

  overlaps_.resize(memory_->overlaps.size());
  for (size_t i = 0; i < overlaps_.size(); ++i) {
    overlaps_[i].sums = memory_->overlaps[i];
    overlaps_[i].block.resize(model_->overlapped_outputs[i].block);
  }
  state_ = &memory_->state;
  if (copies_state()) {
    state_copy_ = memory_->state;
    state_ = &state_copy_;
  }
  plan_ = &plan;
  return absl::OkStatus();
}

Job ChunkTask::NextJob() {
  input_data_.resize(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) input_data_[i] = inputs_[i].bytes.data();
  output_data_.resize(buffers_.size());
  for (size_t i = 0; i < buffers_.size(); ++i) {
    output_data_[i] = buffers_[i].bytes.data() + finished_ * buffers_[i].bytes_each;
  }
  for (size_t i = 0; i < overlaps_.size(); ++i) {
    output_data_[model_->overlapped_outputs[i].output] = overlaps_[i].block.data();
  }
  lengths_.resize(buffers_.size());
  return {.plan = plan_,
          .inputs = input_data_,
          .outputs = output_data_,
          .state = state_,
          .lengths = lengths_};
}

void ChunkTask::Advance() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::optional<int> axis = plan_->LengthAxis(i);
    if (!axis) continue;
    Shape& shape = buffers_[i].shape = plan_->output_shapes()[i];
    shape[*axis] = lengths_[i];
    TensorView& output = outputs_[i];
    output = {output.type, shape, output.bytes.first(ElementCount(shape) * ByteSize(output.type))};
  }
  for (size_t i = 0; i < overlaps_.size(); ++i) {
    const OverlappedOutput& overlapped = model_->overlapped_outputs[i];
    auto& [block, sums] = overlaps_[i];
    std::transform(sums.begin(), sums.end(), block.begin(), block.begin(), std::plus());
    Output& buffer = buffers_[overlapped.output];
    std::ranges::copy(std::as_bytes(std::span(block).first(overlapped.hop)),
                      &buffer.bytes[finished_ * buffer.bytes_each]);
    sums.assign(block.begin() + overlapped.hop, block.end());
  }
  if (++finished_ < count_) CutWindow();
}

absl::Status ChunkTask::Commit() {
  if (count_ > 0) {
    for (size_t i = 0; i < overlaps_.size(); ++i) {
      if (AllFinite(overlaps_[i].sums)) continue;
      const TensorSpec& spec = model_->info().outputs[model_->overlapped_outputs[i].output];
      return absl::InvalidArgumentError(
          absl::StrCat("this chunk makes output ", Quoted(spec.name), " NaN or infinite"));
    }
    for (size_t i = 0; i < overlaps_.size(); ++i) memory_->overlaps[i] = overlaps_[i].sums;
    if (state_ == &state_copy_) memory_->state = state_copy_;
  }
  for (size_t i = 0; i < model_->framed_inputs.size(); ++i) {
    const FramedInput& framed = model_->framed_inputs[i];
    const std::vector<float>& values = samples_[i].values;
    memory_->samples[i].assign(values.begin() + advance_ * framed.channels, values.end());
  }
  memory_->position += advance_;
  return absl::OkStatus();
}

int64_t ChunkTask::bytes() const {
  size_t bytes = state_copy_.capacity() * sizeof(float);
  for (const Samples& samples : samples_) bytes += samples.values.capacity() * sizeof(float);
  for (const Samples& samples : decoded_) bytes += samples.values.capacity() * sizeof(float);
  for (const Output& buffer : buffers_) bytes += buffer.bytes.capacity();
  return static_cast<int64_t>(bytes);
}

}  // namespace runnel
