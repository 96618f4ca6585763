#include "server/native/wire.h"

#include <absl/strings/str_cat.h>

#include <utility>

#include "pipeline/description.h"
#include "pipeline/inputs.h"
#include "pipeline/label.h"
#include "pipeline/resumption.h"

namespace runnel {
namespace {

using Tensors = google::protobuf::RepeatedPtrField<v1::Tensor>;

// What protobuf's objects take, beyond their data.
constexpr int64_t kObjectBytes = 192;

void Fill(Action action, std::optional<uint64_t> sequence, const Tensors& inputs,
          Request& request) {
  request.action = action;
  request.sequence = sequence;
  request.encoding = Encoding::kFloat32;
  request.refusal = ReadTensors(inputs, request.inputs);
}

void WriteSpecs(const std::vector<TensorInfo>& tensors,
                google::protobuf::RepeatedPtrField<v1::TensorSpec>& specs) {
  for (const TensorInfo& tensor : tensors) {
    v1::TensorSpec& spec = *specs.Add();
    spec.set_name(tensor.name);
    spec.set_type(static_cast<v1::DataType>(tensor.type));
    spec.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    if (tensor.time_axis) spec.set_time_axis(*tensor.time_axis);
    spec.set_unused(tensor.unused);
    spec.set_content(static_cast<v1::Content>(tensor.content));
    spec.set_period(tensor.period);
    if (tensor.window == 0) {
      spec.set_overlap_add_hop(tensor.hop);
      continue;
    }
    spec.mutable_frame()->set_window(tensor.window);
    spec.mutable_frame()->set_hop(tensor.hop);
    spec.mutable_frame()->set_channels(tensor.channels);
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

std::string_view LabelOfOpen(const v1::Open& open, std::string_view traceparent) {
  return open.label().empty() ? LabelOf(traceparent) : open.label();
}

}  // namespace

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

absl::Status ReadEncoding(v1::Encoding given, Encoding& encoding) {
  if (!v1::Encoding_IsValid(given)) {
    return absl::InvalidArgumentError(absl::StrCat("got encoding ", static_cast<int>(given),
                                                   "; expected PCM16, MULAW, ALAW or none"));
  }
  encoding = static_cast<Encoding>(given);
  return absl::OkStatus();
}

void WriteTensor(const std::string& name, const TensorView& tensor, v1::Tensor& out) {
  out.set_name(name);
  out.set_type(static_cast<v1::DataType>(tensor.type));
  out.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  out.mutable_data()->assign(reinterpret_cast<const char*>(tensor.bytes.data()),
                             tensor.bytes.size());
}

OpenedStream OpenStream(const v1::Open& open, ProtocolHost& host, const std::string& caller,
                        std::shared_ptr<StreamListener> listener, std::string_view traceparent) {
  const auto refuse = [&](const absl::Status& why) {
    return RefuseOpen(open, host, caller, traceparent, why);
  };
  const absl::StatusOr<Resume> resume = ReadResume(open.resume());
  if (!resume.ok()) return {refuse(resume.status())};
  auto model = host.catalog.Find(open.model(), VersionOf(open), open.checkpoint(), resume->origin);
  if (!model.ok()) return {refuse(model.status())};
  std::vector<NamedTensor> initial_state;
  if (absl::Status status = ReadTensors(open.initial_state(), initial_state); !status.ok()) {
    return {refuse(status)};
  }
  // Before admission, so that a client which hears "busy" knows that the model would do. A draining
  // server offers nothing, and the scheduler says so.
  const bool resumes = open.has_resume() && !open.checkpoint().empty() && !host.draining;
  const auto [refusal, update] = resumes ? Judge(**model, open.checkpoint(), *resume) : Verdict{};
  if (!refusal.ok()) {
    if (update == OnUpdate::kFail && resume->accept != Distance::kIdentical) {
      ++host.scheduler.statistics().ForModel((*model)->name).updates[static_cast<size_t>(*update)];
    }
    return {refuse(refusal), update};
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
                           .update = update,
                           .label = LabelOfOpen(open, traceparent),
                           .caller = caller},
                          std::move(listener));
  if (!stream.ok()) return {stream.status()};
  return {.update = update, .stream = *std::move(stream), .model = *std::move(model)};
}

absl::Status RefuseOpen(const v1::Open& open, ProtocolHost& host, const std::string& caller,
                        std::string_view traceparent, absl::Status why) {
  host.scheduler.incidents().Add(IncidentKind::kRefusedOpen,
                                 {open.model(), LabelOfOpen(open, traceparent), caller}, why);
  return why;
}

void ReadRequest(const v1::Chunk& chunk, Request& request) {
  Fill(Action::kChunk, chunk.sequence(), chunk.inputs(), request);
  request.refusal.Update(ReadEncoding(chunk.encoding(), request.encoding));
}

void ReadRequest(const v1::Skip& skip, Request& request) {
  Fill(Action::kSkip, skip.sequence(), {}, request);
}

void ReadRequest(const v1::Reset& reset, Request& request) {
  Fill(Action::kReset, reset.sequence(), reset.initial_state(), request);
}

void ReadRequest(const v1::GetState& get, Request& request) {
  Fill(Action::kGetState, get.sequence(), {}, request);
  for (const std::string& name : get.names()) request.inputs.push_back({.name = name});
}

void ReadRequest(const v1::SetState& set, Request& request) {
  Fill(Action::kSetState, set.sequence(), set.state(), request);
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
    WriteTensor(model.outputs[i].name, output, *result.add_outputs());
    bytes += kObjectBytes + std::ssize(output.bytes);
  }
  for (const auto& [name, tensor] : answer.state) {
    WriteTensor(std::string(name), tensor, *result.add_state());
    bytes += kObjectBytes + std::ssize(tensor.bytes);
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
  const ModelDescription description = DescriptionOf(model);
  out.set_name(description.name);
  out.set_version(description.version);
  out.set_fingerprint(description.fingerprint);
  WriteSpecs(description.inputs, *out.mutable_inputs());
  WriteSpecs(description.outputs, *out.mutable_outputs());
  WriteSpecs(description.state, *out.mutable_state());
  out.set_state_summary(description.state_summary);
  out.set_sample_rate(description.sample_rate);
  out.set_unscaled(description.unscaled);
  for (const StageInfo& info : description.stages) {
    v1::Stage& stage = *out.add_stages();
    stage.set_name(info.name);
    stage.set_kind(info.kind);
    stage.set_detail(info.detail);
  }
  out.set_delay(description.delay);
}

void WriteModels(const ProtocolHost& host, v1::ListModelsResponse& out) {
  for (const auto& model : host.catalog.List()) WriteModel(*model, *out.add_models());
  out.set_max_message_bytes(host.scheduler.limits().message_bytes);
}

}  // namespace runnel
