#include "server/native/native_protocol.h"

#include "runnel/v1/runnel.grpc.pb.h"
#include "server/native/run_call.h"
#include "server/native/stream_call.h"
#include "server/native/wire.h"

namespace runnel {
namespace {

using Generated = v1::RunnelService;

class Service final
    : public WithUnaryCall<Generated, Generated::WithRawMethod_Stream<Generated::Service>> {
 public:
  explicit Service(ProtocolHost& host) : WithUnaryCall("Run"), host_(host) {}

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
    if (const auto caller = host_.authenticate(GrpcPeer(*context)); !caller.ok()) {
      return ToGrpc(caller.status());
    }
    const auto model = host_.catalog.Find(request->model(), VersionOf(*request));
    if (model.ok()) WriteModel(**model, *response->mutable_model());
    return ToGrpc(model.status());
  }

 private:
  ProtocolHost& host_;
};

class NativeProtocol final : public Protocol {
 public:
  explicit NativeProtocol(ProtocolHost& host) : host_(host), service_(host) {}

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

std::unique_ptr<Protocol> NewNativeProtocol(ProtocolHost& host) {
  return std::make_unique<NativeProtocol>(host);
}

}  // namespace runnel
