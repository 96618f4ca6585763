#include "server/triton/rest_call.h"

#include <span>
#include <utility>

#include "server/triton/metadata.h"
#include "server/triton/rest_messages.h"
#include "server/triton/wire.h"
#include "server/web/message_json.h"

namespace runnel::triton {
namespace {

// Reading or writing more than this as JSON would hold a worker up for milliseconds.
constexpr int64_t kMostBytesOnWorker = 128 << 10;

absl::Status NoSuchPath() {
  return absl::NotFoundError(
      "no such path; the protocol has /v2, /v2/health/live, /v2/health/ready, and "
      "/v2/models/MODEL[/versions/N] alone or with /ready, /config or /infer");
}

}  // namespace

class RestCall::Pending final : public Inference {
 public:
  explicit Pending(std::shared_ptr<RestCall> call)
      : Inference(call->message_, call->response_), call_(std::move(call)) {}

  void Finish(const absl::Status& status) override {
    const std::shared_ptr<RestCall> call = std::move(call_);
    int64_t bytes = 0;
    for (const std::string& output : response().raw_output_contents()) bytes += std::ssize(output);
    if (bytes <= kMostBytesOnWorker) return call->Finish(status);
    call->Offload([&call = *call, status] { call.Finish(status); });
  }

 private:
  std::shared_ptr<RestCall> call_;
};

RestCall::RestCall(ProtocolHost& host, HttpRequest request, SequenceTable* sequences,
                   std::chrono::milliseconds idle_time)
    : HttpCall(host, std::move(request)), sequences_(*sequences), idle_time_(idle_time) {}

RestCall::~RestCall() = default;

void RestCall::OnRequest() {
  std::span<const std::string> path = request().path;
  if (path.size() >= 3 && path[1] == "models") {
    message_.set_model_name(path[2]);
    path = path.subspan(3);
    if (path.size() >= 2 && path[0] == "versions") {
      message_.set_model_version(path[1]);
      path = path.subspan(2);
    }
    return path.size() > 1 ? Reply(NoSuchPath()) : ServeModel(path.empty() ? "" : path[0]);
  }
  if (path.size() > 1 && !(is_probe() && (path[2] == "live" || path[2] == "ready"))) {
    return Reply(NoSuchPath());
  }
  if (!Requires("GET")) return;
  if (is_probe())
    return path[2] == "ready" && host().draining ? Reply(ServerDraining()) : Reply(HttpResponse());
  inference::ServerMetadataResponse metadata;
  DescribeServer(metadata);
  Reply(MessageResponse(metadata));
}

void RestCall::ServeModel(const std::string& action) {
  if (action != "infer") return Describe(action);
  if (!Requires("POST")) return;
  if (std::cmp_greater(request().content_length.value_or(0), limits().message_bytes)) {
    return RefuseSize();
  }
  if (const auto packing = Header("content-encoding"); !packing.empty() && packing != "identity") {
    Reply(ErrorResponse(absl::UnimplementedError("compressed requests are not supported"), 415));
  }
}

void RestCall::Describe(const std::string& action) {
  if (!action.empty() && action != "ready" && action != "config") return Reply(NoSuchPath());
  if (!Requires("GET")) return;
  const auto model = FindModel(host().catalog, message_.model_name(), message_.model_version());
  if (!model.ok()) return Reply(model.status());
  if (action == "ready") return host().draining ? Reply(ServerDraining()) : Reply(HttpResponse());
  if (action == "config") {
    inference::ModelConfig config;
    triton::Describe(**model, idle_time_, config);
    return Reply(MessageResponse(config));
  }
  inference::ModelMetadataResponse metadata;
  triton::Describe(**model, host().catalog, metadata);
  Reply(MessageResponse(metadata));
}

void RestCall::RefuseSize() {
  Reply(ErrorResponse(TooLarge("body", limits().message_bytes, "send less at a time"), 413));
}

void RestCall::OnPiece(std::string_view piece, bool is_last, bool /*is_text*/) {
  if (body_.size() + std::ssize(piece) > limits().message_bytes) return RefuseSize();
  const absl::Status status = Gather(piece, is_last, body_);
  if (!status.ok()) return Reply(status);
  if (!is_last) return;
  const auto infer = [this] { Infer(); };
  body_.size() <= kMostBytesOnWorker ? AfterUnlock(infer) : Offload(infer);
}

void RestCall::Infer() {
  const absl::Status status =
      ReadRestRequest(body_.bytes(), Header("inference-header-content-length"),
                      host().scheduler.memory(), message_);
  std::exchange(body_, {});
  if (!status.ok()) {
    host().scheduler.incidents().Add(
        IncidentKind::kFailedRequest,
        {message_.model_name(), LabelOf(Header("traceparent")), caller()}, status);
    return Finish(status);
  }
  Charge(static_cast<int64_t>(message_.ByteSizeLong()));
  pending_ = std::make_unique<Pending>(Shared<RestCall>());
  pending_->abandoned = &done();
  if (const auto work = sequences_.Admit(*pending_, caller(), Header("traceparent"))) work();
}

void RestCall::Finish(const absl::Status& status) {
  HttpResponse response = status.ok() ? RestResponse(message_, response_) : ErrorResponse(status);
  inference::ModelInferResponse().Swap(&response_);
  const auto lock = Lock();
  Reply(std::move(response));
}

}  // namespace runnel::triton
