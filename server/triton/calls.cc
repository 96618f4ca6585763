#include "server/triton/calls.h"

#include <optional>
#include <utility>

namespace runnel::triton {

class InferCall::Pending final : public Inference {
 public:
  Pending(std::shared_ptr<InferCall> call, const inference::ModelInferRequest& request)
      : Inference(request, *call->response()), call_(std::move(call)) {}

  void Finish(const absl::Status& status) override {
    const std::shared_ptr<InferCall> call = std::move(call_);
    const auto lock = call->Lock();
    call->Reply(status);
  }

 private:
  std::shared_ptr<InferCall> call_;
};

InferCall::InferCall(ProtocolHost& host, SequenceTable* sequences)
    : UnaryCall(host), sequences_(*sequences) {}

InferCall::~InferCall() = default;

void InferCall::OnRequest(const inference::ModelInferRequest& request) {
  pending_ = std::make_unique<Pending>(Shared<InferCall>(), request);
  pending_->abandoned = &done();
  AfterUnlock(sequences_.Admit(*pending_, caller(), Header("traceparent")));
}

class StreamInferCall::Pending final : public Inference {
 public:
  Pending(std::shared_ptr<StreamInferCall> call, Received request, Draft draft)
      : Inference(**request, *draft.front()->mutable_infer_response(),
                  {call->id_, call->requests_read_++, call->responses_sent_}),
        call_(std::move(call)),
        request_(std::move(request)),
        draft_(std::move(draft)) {}

  void Finish(const absl::Status& status) override {
    auto& reply = draft_.front();
    if (!status.ok()) {
      response().Clear();
      response().set_id(message().id());
      reply->set_error_message(status.ToString());
    }
    // No model here gives several responses to one request.
    (*response().mutable_parameters())["triton_final_response"].set_bool_param(true);
    int64_t bytes = kReplyOverhead + reply->error_message().size() + response().id().size();
    for (const std::string& output : response().raw_output_contents()) bytes += output.size();
    reply.Charge(bytes);

    const std::shared_ptr<StreamInferCall> call = std::move(call_);
    const auto lock = call->Lock();
    status_ = status;
    call->SendDue();
  }

  // Under the call's lock. Unset until Finish.
  const std::optional<absl::Status>& status() const { return status_; }
  Draft TakeDraft() { return std::move(draft_); }

 private:
  static constexpr int64_t kReplyOverhead = 1000;

  std::shared_ptr<StreamInferCall> call_;
  Received request_;
  Draft draft_;
  std::optional<absl::Status> status_;
};

StreamInferCall::StreamInferCall(ProtocolHost& host, SequenceTable* sequences)
    : BidiCall(host), sequences_(*sequences), id_(sequences->NewCall()) {}

StreamInferCall::~StreamInferCall() = default;

void StreamInferCall::OnStart() {
  const auto& headers = context().client_metadata();
  const auto header = headers.find("triton_grpc_error");
  errors_end_call_ = header != headers.end() && header->second == "true";
  began_in_drain_ = host().draining;
  SendDue();
}

void StreamInferCall::OnMessage(const Received& message) {
  if (!Refusal().ok()) return SendDue();
  Pending& request = pending_.emplace_back(Shared<StreamInferCall>(), message, NewDraft());
  request.abandoned = &done();
  AfterUnlock(sequences_.Admit(request, caller(), Header("traceparent")));
}

void StreamInferCall::OnRevoked(const absl::Status& why) {
  revoked_ = why;
  SendDue();
}

absl::Status StreamInferCall::Refusal() const {
  if (!host().draining) return revoked_;
  // A new call may be bringing a sequence that lives here.
  const bool needed = sequences_.HasSequences(id_) || (began_in_drain_ && requests_read_ == 0);
  if (needed && !sequences_.closed()) return revoked_;
  return absl::UnavailableError(
      "the server is draining; requests with no response were not applied, so send them to "
      "another replica");
}

void StreamInferCall::OnDone() { AfterUnlock(sequences_.EndCall(id_)); }

void StreamInferCall::SendDue() {
  for (; !pending_.empty() && pending_.front().status(); pending_.pop_front()) {
    const absl::Status& status = *pending_.front().status();
    if (!status.ok() && errors_end_call_) {
      failed_ = true;
      Finish(status);
    }
    if (failed_) continue;
    Send(pending_.front().TakeDraft());
    ++responses_sent_;
  }
  if (pending_.empty() && (half_closed() || !Refusal().ok())) Finish(Refusal());
  Flush();
}

}  // namespace runnel::triton
