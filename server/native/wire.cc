#include "server/native/wire.h"

#include <absl/strings/str_cat.h>

#include <utility>

#include "server/streams/inputs.h"
#include "server/streams/resumption.h"

namespace runnel {
namespace {

using Tensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

// What protobuf's objects take, beyond their data.
constexpr int64_t kObjectBytes = 192;

absl::Status ReadTensors(const Tensors& tensors, std::vector<NamedTensor>& out) {
  out.clear();
  for (const v1::Tensor& tensor : tensors) {
    if (tensor.type() == v1::DATA_TYPE_UNSPECIFIED || !v1::DataType_IsValid(tensor.type())) {
      return absl::InvalidArgumentError(absl::StrCat("tensor ", Quoted(tensor.name()), " has type ",
                                                     static_cast<int>(tensor.type()),
                                                     "; expected a DataType, such as FLOAT32"));
    }
    const std::span<const int64_t> shape(tensor.shape().data(), tensor.shape().size());
    if (constexpr size_t kMaxRank = 32; shape.size() > kMaxRank) {
      return absl::InvalidArgumentError(absl::StrCat("tensor ", Quoted(tensor.name()), " has ",
                                                     shape.size(), " axes; the limit is ",
                                                     kMaxRank));
    }
    out.push_back(
        {tensor.name(),
         {static_cast<DataType>(tensor.type()), shape, std::as_bytes(std::span(tensor.data()))}});
  }
  return absl::OkStatus();
}

void Fill(Action action, std::optional<uint64_t> sequence, const Tensors& inputs,
          Request& request) {
  request.action = action;
  request.sequence = sequence;
  request.encoding = Encoding::kFloat32;
  request.refusal = ReadTensors(inputs, request.inputs);
}

template <typename Spec>
v1::TensorSpec& WriteSpec(const Spec& spec, const Shape& shape, v1::TensorSpec& out) {
  out.set_name(spec.name);
  out.set_type(static_cast<v1::DataType>(spec.type));
  out.mutable_shape()->Add(shape.begin(), shape.end());
  return out;
}

void WriteInput(const TensorSpec& spec, const FramedInput* framed, v1::TensorSpec& out) {
  WriteSpec(spec, framed != nullptr ? framed->shape : spec.shape, out).set_unused(spec.unused);
  if (framed != nullptr) {
    out.mutable_frame()->set_window(framed->frame.window);
    out.mutable_frame()->set_hop(framed->frame.hop);
    out.mutable_frame()->set_channels(framed->channels);
  } else if (spec.time_axis) {
    out.set_time_axis(*spec.time_axis);
  }
}

void WriteOutput(const TensorSpec& spec, const OverlappedOutput* overlapped, v1::TensorSpec& out) {
  WriteSpec(spec, overlapped != nullptr ? overlapped->shape : spec.shape, out);
  if (overlapped != nullptr) {
    out.set_overlap_add_hop(overlapped->hop);
  } else if (spec.time_axis) {
    out.set_time_axis(*spec.time_axis);
  }
}

absl::StatusOr<Resume> ReadResume(const v1::Resume& resume) {
  if (!v1::Accept_IsValid(resume.accept())) {
    return absl::InvalidArgumentError(absl::StrCat("resume.accept is ",
                                                   static_cast<int>(resume.accept()),
                                                   "; expected SAME_WEIGHTS, UPDATE or none"));
  }
  return Resume{.accept = static_cast<Distance>(resume.accept()),
                .origin = ReadOrigin(resume.origin()),
                .next_answer = resume.next_answer()};
}

}  // namespace

OpenedStream OpenStream(const v1::Open& open, ProtocolHost& host,
                        std::shared_ptr<StreamListener> listener) {
  const absl::StatusOr<Resume> resume = ReadResume(open.resume());
  if (!resume.ok()) return {resume.status()};
  auto model = host.catalog.Find(open.model(), VersionOf(open), open.checkpoint(), resume->origin);
  if (!model.ok()) return {model.status()};
  std::vector<NamedTensor> initial_state;
  if (absl::Status status = ReadTensors(open.initial_state(), initial_state); !status.ok()) {
    return {status};
  }
  // Before admission, so that a client which hears "busy" knows that the model would do. A draining
  // server offers nothing, and the scheduler says so.
  const bool resumes = open.has_resume() && !open.checkpoint().empty() && !host.draining;
  const auto [refusal, update] = resumes ? Judge(**model, open.checkpoint(), *resume) : Verdict{};
  if (!refusal.ok()) {
    if (update == OnUpdate::kFail && resume->accept != Distance::kIdentical) {
      ++host.scheduler.statistics().ForModel((*model)->name).updates[static_cast<size_t>(*update)];
    }
    return {refusal, update};
  }
  auto stream =
      host.scheduler.Open(*model,
                          {.initial_state = initial_state,
                           .seed = open.has_seed() ? std::optional(open.seed()) : std::nullopt,
                           .checkpoint = open.checkpoint(),
                           .checkpoint_interval = open.checkpoint_interval(),
                           .resumable = open.resumable(),
                           .sample_rate = open.sample_rate(),
                           .channels = open.channels(),
                           .wants_notice = open.wants_notice(),
                           .resume = resumes ? &*resume : nullptr,
                           .update = update},
                          std::move(listener));
  if (!stream.ok()) return {stream.status()};
  return {.update = update, .stream = *std::move(stream), .model = *std::move(model)};
}

void ReadRequest(const v1::Chunk& chunk, Request& request) {
  Fill(Action::kChunk, chunk.sequence(), chunk.inputs(), request);
  if (v1::Encoding_IsValid(chunk.encoding())) {
    request.encoding = static_cast<Encoding>(chunk.encoding());
  } else {
    request.refusal =
        absl::InvalidArgumentError(absl::StrCat("got encoding ", static_cast<int>(chunk.encoding()),
                                                "; expected PCM16, MULAW, ALAW or none"));
  }
}

void ReadRequest(const v1::Skip& skip, Request& request) {
  Fill(Action::kSkip, skip.sequence(), {}, request);
}

void ReadRequest(const v1::Reset& reset, Request& request) {
  Fill(Action::kReset, reset.sequence(), reset.initial_state(), request);
}

void ReadRequest(const v1::TakeCheckpoint& /*take*/, Request& request) {
  Fill(Action::kCheckpoint, std::nullopt, {}, request);
}

void ReadRequest(const v1::Close& close, Request& request) {
  Fill(Action::kPad, std::nullopt, close.inputs(), request);
}

absl::Status CheckCommandCount(int64_t count, const Limits& limits) {
  if (count <= limits.message_commands) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("the message holds ", count, " commands; the limit is ",
                                            limits.message_commands, ". Send several messages"));
}

int64_t WriteResult(const ModelInfo& model, const Answer& answer, v1::Result& result) {
  result.set_sequence(answer.sequence);
  result.set_count(answer.count);
  result.set_position(answer.position);
  result.set_update(ToWire(answer.update));
  int64_t bytes = kObjectBytes;
  for (size_t i = 0; i < answer.outputs.size(); ++i) {
    const TensorView& output = answer.outputs[i];
    v1::Tensor& tensor = *result.add_outputs();
    tensor.set_name(model.outputs[i].name);
    tensor.set_type(static_cast<v1::DataType>(output.type));
    tensor.mutable_shape()->Add(output.shape.begin(), output.shape.end());
    tensor.mutable_data()->assign(reinterpret_cast<const char*>(output.bytes.data()),
                                  output.bytes.size());
    bytes += kObjectBytes + std::ssize(output.bytes);
  }
  return bytes;
}

v1::OnUpdate ToWire(std::optional<OnUpdate> update) {
  return static_cast<v1::OnUpdate>(update ? static_cast<int>(*update) + 1 : 0);
}

void WriteCheckpoint(const ServedModel& model, uint64_t next_sequence, std::string_view data,
                     v1::Checkpoint& checkpoint) {
  checkpoint.set_next_sequence(next_sequence);
  checkpoint.mutable_data()->assign(data);
  checkpoint.set_origin(model.written_origin);
}

void WriteModel(const ServedModel& model, v1::Model& out) {
  const ModelInfo& info = model.info();
  out.set_name(model.name);
  out.set_version(model.version);
  out.set_fingerprint(model.fingerprint);
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    WriteInput(info.inputs[i], model.FindFramed(i), *out.add_inputs());
  }
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    WriteOutput(info.outputs[i], model.FindOverlapped(i), *out.add_outputs());
  }
  for (const StateSpec& state : info.state) WriteSpec(state, state.shape, *out.add_state());
  out.set_state_summary(info.state_summary);
  out.set_sample_rate(model.sample_rate);
  out.set_unscaled(model.unscaled);
}

}  // namespace runnel
