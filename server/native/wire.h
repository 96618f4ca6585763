// Between the native API's messages and the stream layer's types.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "runnel/v1/runnel.pb.h"
#include "server/rpc/protocol.h"

namespace runnel {

template <typename Proto>
std::optional<int64_t> VersionOf(const Proto& message) {
  return message.has_version() ? std::optional(message.version()) : std::nullopt;
}

// `out` then views the tensors.
absl::Status ReadTensors(const google::protobuf::RepeatedPtrField<v1::Tensor>& tensors,
                         std::vector<NamedTensor>& out);
absl::Status ReadEncoding(v1::Encoding given, Encoding& encoding);
void WriteTensor(const std::string& name, const TensorView& tensor, v1::Tensor& out);

struct OpenedStream {
  // If not OK, there is no stream.
  absl::Status refusal;
  // See Verdict::update.
  std::optional<OnUpdate> update;
  std::shared_ptr<Stream> stream;
  std::shared_ptr<const ServedModel> model;
};

// `traceparent` is the call's header, which labels a stream that has no label.
OpenedStream OpenStream(const v1::Open& open, ProtocolHost& host, const std::string& caller,
                        std::shared_ptr<StreamListener> listener,
                        std::string_view traceparent = {});

// Logs a refusal that is the protocol's own, and returns it. OpenStream logs its refusals itself.
absl::Status RefuseOpen(const v1::Open& open, ProtocolHost& host, const std::string& caller,
                        std::string_view traceparent, absl::Status why);

// Each overwrites `request`, which then views the message.
void ReadRequest(const v1::Chunk& chunk, Request& request);
void ReadRequest(const v1::Skip& skip, Request& request);
void ReadRequest(const v1::Reset& reset, Request& request);
void ReadRequest(const v1::GetState& get, Request& request);
void ReadRequest(const v1::SetState& set, Request& request);
void ReadRequest(const v1::TakeCheckpoint& take, Request& request);
// The padding of a Close, with no number.
void ReadRequest(const v1::Close& close, Request& request);

absl::Status CheckCommandCount(int64_t count, const Limits& limits);

// Returns about the bytes that `result` now holds.
int64_t WriteResult(const ModelInfo& model, const Answer& answer, v1::Result& result);
v1::OnUpdate ToWire(std::optional<OnUpdate> update);
void WriteCheckpoint(const ServedModel& model, uint64_t next_sequence, std::string_view data,
                     v1::Checkpoint& checkpoint);
void WriteModel(const ServedModel& model, v1::Model& out);
void WriteModels(const ProtocolHost& host, v1::ListModelsResponse& out);

}  // namespace runnel
