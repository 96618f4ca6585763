// The two calls that run requests.
#pragma once

#include <list>
#include <memory>

#include "inference/inference.pb.h"
#include "server/rpc/bidi_call.h"
#include "server/rpc/unary_call.h"
#include "server/triton/inference.h"
#include "server/triton/sequence_table.h"

namespace runnel::triton {

class InferCall final
    : public UnaryCall<inference::ModelInferRequest, inference::ModelInferResponse> {
 public:
  InferCall(ProtocolHost& host, SequenceTable* sequences);
  ~InferCall() override;

 private:
  class Pending;

  void OnRequest(const inference::ModelInferRequest& request) override;

  SequenceTable& sequences_;
  std::unique_ptr<Pending> pending_;
};

// Requests run as their sequences allow, and responses go in the order of the requests.
class StreamInferCall final
    : public BidiCall<inference::ModelInferRequest, inference::ModelStreamInferResponse> {
 public:
  StreamInferCall(ProtocolHost& host, SequenceTable* sequences);
  ~StreamInferCall() override;

 private:
  using Received = std::shared_ptr<const Message<inference::ModelInferRequest>>;
  class Pending;

  void OnStart() override;
  void OnMessage(const Received& message) override;
  void OnHalfClose() override { SendDue(); }
  void OnDrain() override { SendDue(); }
  void OnRevoked(const absl::Status& why) override;
  void OnDone() override;
  // Why the call takes no more requests, if so.
  absl::Status Refusal() const;
  // Sends the responses whose turn has come, and ends the call once no more can follow.
  void SendDue();

  SequenceTable& sequences_;
  const CallId id_;
  // The client asked that the first error end the call.
  bool errors_end_call_ = false;
  bool failed_ = false;
  bool began_in_drain_ = false;
  absl::Status revoked_;
  uint64_t requests_read_ = 0;
  uint64_t responses_sent_ = 0;
  std::list<Pending> pending_;
};

}  // namespace runnel::triton
