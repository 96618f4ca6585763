#include "server/triton/triton_protocol.h"

#include <spdlog/spdlog.h>

#include "inference/inference.grpc.pb.h"
#include "server/store/sequence_store.h"
#include "server/triton/calls.h"
#include "server/triton/metadata.h"
#include "server/triton/rest_call.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

using namespace inference;
using grpc::ServerContext;
using RawService = WithUnaryCall<
    GRPCInferenceService,
    GRPCInferenceService::WithRawMethod_ModelStreamInfer<GRPCInferenceService::Service>>;

class InferenceProtocol final : public Protocol, public RawService {
 public:
  InferenceProtocol(ProtocolHost& host, SequenceStore* store)
      : RawService("ModelInfer"),
        host_(host),
        store_(store),
        sequences_(host, store),
        idle_time_(store != nullptr ? store->expiry() : host.scheduler.limits().idle_timeout) {
    host.routes[{"v2"}] = HttpCall::Service<RestCall>(host, &sequences_, idle_time_);
  }

  grpc::Service* service() override { return this; }

  void Start() override {
    GrpcCall::Accept<InferCall>(host_, *this, &RawService::RequestUnary, &sequences_);
    GrpcCall::Accept<StreamInferCall>(host_, *this, &RawService::RequestModelStreamInfer,
                                      &sequences_);
  }

  void BeforeStreamsEnd(Clock::time_point deadline) override {
    if (sequences_.closed()) sequences_.AwaitRest(deadline);
  }

  void FinishDrain(Clock::time_point deadline) override {
    sequences_.AwaitEmpty();
    if (store_ == nullptr) return;
    if (const int64_t left = store_->Flush(deadline); left > 0) {
      spdlog::error("sequences that could not be stored before the deadline: {}", left);
    }
  }

  // Like gRPC's health checks, these two need no token.
  grpc::Status ServerLive(ServerContext*, const ServerLiveRequest*,
                          ServerLiveResponse* response) override {
    response->set_live(true);
    return grpc::Status::OK;
  }

  grpc::Status ServerReady(ServerContext*, const ServerReadyRequest*,
                           ServerReadyResponse* response) override {
    response->set_ready(!host_.draining);
    return grpc::Status::OK;
  }

  grpc::Status ModelReady(ServerContext* call, const ModelReadyRequest* request,
                          ModelReadyResponse* response) override {
    const absl::Status status = Find(*call, *request).status();
    response->set_ready(status.ok() && !host_.draining);
    return absl::IsNotFound(status) ? grpc::Status::OK : ToGrpc(status);
  }

  grpc::Status ServerMetadata(ServerContext* call, const ServerMetadataRequest*,
                              ServerMetadataResponse* response) override {
    DescribeServer(*response);
    return ToGrpc(host_.authenticate(GrpcPeer(*call)).status());
  }

  grpc::Status ModelMetadata(ServerContext* call, const ModelMetadataRequest* request,
                             ModelMetadataResponse* response) override {
    const auto model = Find(*call, *request);
    if (model.ok()) Describe(**model, host_.catalog, *response);
    return ToGrpc(model.status());
  }

  grpc::Status ModelConfig(ServerContext* call, const ModelConfigRequest* request,
                           ModelConfigResponse* response) override {
    const auto model = Find(*call, *request);
    if (model.ok()) Describe(**model, idle_time_, *response->mutable_config());
    return ToGrpc(model.status());
  }

 private:
  template <class NamingRequest>
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(const ServerContext& call,
                                                          const NamingRequest& request) const {
    if (const auto caller = host_.authenticate(GrpcPeer(call)); !caller.ok())
      return caller.status();
    return FindModel(host_.catalog, request.name(), request.version());
  }

  ProtocolHost& host_;
  SequenceStore* const store_;
  SequenceTable sequences_;
  const std::chrono::milliseconds idle_time_;
};

}  // namespace
}  // namespace runnel::triton

namespace runnel {

ProtocolFactory TritonProtocol(SequenceStore* store) {
  return [store](ProtocolHost& host) {
    return std::make_unique<triton::InferenceProtocol>(host, store);
  };
}

}  // namespace runnel
