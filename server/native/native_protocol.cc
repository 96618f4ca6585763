#include "server/native/native_protocol.h"

#include <utility>

#include "runnel/v1/runnel.grpc.pb.h"
#include "server/native/list_streams.h"
#include "server/native/run_call.h"
#include "server/native/stream_call.h"
#include "server/native/wire.h"

namespace runnel {
namespace {

using Generated = v1::RunnelService;

class Service final
    : public WithUnaryCall<Generated, Generated::WithRawMethod_Stream<Generated::Service>> {
 public:
  Service(ProtocolHost& host, std::vector<std::string> operators)
      : WithUnaryCall("Run"), host_(host), operators_(std::move(operators)) {}

  grpc::Status ListModels(grpc::ServerContext* context, const v1::ListModelsRequest* /*request*/,
                          v1::ListModelsResponse* response) override {
    if (const auto caller = host_.authenticate(GrpcPeer(*context)); !caller.ok()) {
      return ToGrpc(caller.status());
    }
    WriteModels(host_, *response);
    return grpc::Status::OK;
  }

  grpc::Status DescribeModel(grpc::ServerContext* context, const v1::DescribeModelRequest* request,
                             v1::DescribeModelResponse* response) override {
    const auto caller = host_.authenticate(GrpcPeer(*context));
    if (!caller.ok()) return ToGrpc(caller.status());
    const auto model = host_.catalog.Find(request->model(), VersionOf(*request));
    if (model.ok()) {
      WriteModel(**model, *response->mutable_model());
    } else {
      // Many clients ask this first, and so never come to open a stream.
      host_.scheduler.incidents().Add(IncidentKind::kFailedRequest,
                                      {.model = request->model(), .caller = *caller},
                                      model.status());
    }
    return ToGrpc(model.status());
  }

  grpc::Status ListStreams(grpc::ServerContext* context, const v1::ListStreamsRequest* request,
                           v1::ListStreamsResponse* response) override {
    const auto caller = host_.authenticate(GrpcPeer(*context));
    if (!caller.ok()) return ToGrpc(caller.status());
    return ToGrpc(ServeListStreams(*request, *caller, operators_, host_.scheduler, *response));
  }

 private:
  ProtocolHost& host_;
  const std::vector<std::string> operators_;
};

class NativeProtocol final : public Protocol {
 public:
  NativeProtocol(ProtocolHost& host, std::vector<std::string> operators)
      : host_(host), service_(host, std::move(operators)) {}

  grpc::Service* service() override { return &service_; }
  void Start() override {
    GrpcCall::Accept<StreamCall>(host_, service_, &Service::RequestStream);
    GrpcCall::Accept<RunCall>(host_, service_, &Service::RequestUnary);
  }

 private:
  ProtocolHost& host_;
  Service service_;
};

}  // namespace

std::unique_ptr<Protocol> NewNativeProtocol(ProtocolHost& host,
                                            std::vector<std::string> operators) {
  return std::make_unique<NativeProtocol>(host, std::move(operators));
}

}  // namespace runnel
