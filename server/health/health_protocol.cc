#include "server/health/health_protocol.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/async_stream.h>

#include "grpc/health/v1/health.grpc.pb.h"
#include "server/rpc/unary_call.h"

namespace runnel {
namespace {

using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using HealthService = WithUnaryCall<Health, Health::WithAsyncMethod_Watch<Health::Service>>;

HealthCheckResponse::ServingStatus StatusOf(const std::string& service, const ProtocolHost& host) {
  if (service == "liveness") return HealthCheckResponse::SERVING;
  const auto* services = google::protobuf::DescriptorPool::generated_pool();
  if (!service.empty() && services->FindServiceByName(service) == nullptr) {
    return HealthCheckResponse::SERVICE_UNKNOWN;
  }
  return host.draining ? HealthCheckResponse::NOT_SERVING : HealthCheckResponse::SERVING;
}

class CheckCall final : public UnaryCall<HealthCheckRequest, HealthCheckResponse> {
 public:
  using UnaryCall::UnaryCall;

 private:
  bool needs_authentication() const override { return false; }

  void OnRequest(const HealthCheckRequest& request) override {
    response()->set_status(StatusOf(request.service(), host()));
    const bool known = response()->status() != HealthCheckResponse::SERVICE_UNKNOWN;
    Reply(known ? absl::OkStatus() : absl::NotFoundError("no such service"));
  }
};

// Health changes once, at the drain. So a watch writes at its start, and again to end.
class WatchCall final : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

  template <typename Method>
  void RequestFrom(HealthService& service, Method method, void* tag) {
    (service.*method)(&context(), &request_, &writer_, &host().queue, &host().queue, tag);
  }

 private:
  bool needs_authentication() const override { return false; }
  void OnAccept(const absl::Status& /*admitted*/) override { Write(); }
  void OnDrain() override { Write(); }

  void Write() {
    if (std::exchange(writing_, true)) return;
    const bool last = host().draining;
    HealthCheckResponse response;
    response.set_status(StatusOf(request_.service(), host()));
    if (last) {
      writer_.WriteAndFinish(response, {}, grpc::Status::OK, finish_operation_.Tag(*this));
    } else {
      writer_.Write(response, write_operation_.Tag(*this));
    }
  }

  void Written(bool ok) {
    const auto lock = Lock();
    writing_ = !ok;
    if (host().draining && !done()) Write();
  }

  HealthCheckRequest request_;
  grpc::ServerAsyncWriter<HealthCheckResponse> writer_{&context()};
  bool writing_ = false;
  Operation write_operation_{[this](bool ok) { Written(ok); }};
  Operation finish_operation_{[](bool) {}};
};

class HealthProtocol final : public Protocol {
 public:
  explicit HealthProtocol(ProtocolHost& host) : host_(host) {}

  grpc::Service* service() override { return &service_; }
  void Start() override {
    GrpcCall::Accept<CheckCall>(host_, service_, &HealthService::RequestUnary);
    GrpcCall::Accept<WatchCall>(host_, service_, &HealthService::RequestWatch);
  }

 private:
  ProtocolHost& host_;
  HealthService service_{"Check"};
};

}  // namespace

std::unique_ptr<Protocol> NewHealthProtocol(ProtocolHost& host) {
  return std::make_unique<HealthProtocol>(host);
}

}  // namespace runnel
