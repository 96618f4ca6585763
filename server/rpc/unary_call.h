// A call with one request and one response.
#pragma once

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/async_stream.h>

#include <utility>

#include "server/rpc/grpc_call.h"
#include "server/rpc/message.h"
#include "server/rpc/status.h"

namespace runnel {

using RawStream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// Serves one unary method of `Generated` through UnaryCall: accept it with RequestUnary. gRPC would
// gather a unary request before the server had heard of its call, with no bound on how many. So the
// method is registered as a stream, which is the same on the wire.
template <typename Generated, typename Base = typename Generated::Service>
class WithUnaryCall : public Base {
 public:
  explicit WithUnaryCall(const char* method)
      : index_(google::protobuf::DescriptorPool::generated_pool()
                   ->FindServiceByName(Generated::service_full_name())
                   ->FindMethodByName(method)
                   ->index()) {
    this->MarkMethodStreamed(index_, nullptr);
    this->MarkMethodRaw(index_);
  }

  void RequestUnary(grpc::ServerContext* context, RawStream* stream,
                    grpc::ServerCompletionQueue* queue, void* tag) {
    this->RequestAsyncBidiStreaming(index_, context, stream, queue, queue, tag);
  }

 private:
  const int index_;
};

// The same for every method of `Generated`, each by its place in the service.
template <typename Generated>
class WithAllUnaryCalls : public Generated::Service {
 public:
  WithAllUnaryCalls() {
    const auto* pool = google::protobuf::DescriptorPool::generated_pool();
    const int methods = pool->FindServiceByName(Generated::service_full_name())->method_count();
    for (int index = 0; index < methods; ++index) {
      this->MarkMethodStreamed(index, nullptr);
      this->MarkMethodRaw(index);
    }
  }

  template <int kIndex>
  void RequestUnary(grpc::ServerContext* context, RawStream* stream,
                    grpc::ServerCompletionQueue* queue, void* tag) {
    this->RequestAsyncBidiStreaming(kIndex, context, stream, queue, queue, tag);
  }
};

// See Call for the rules on locking.
template <typename In, typename Out>
class UnaryCall : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

  template <typename Service, typename Method>
  void RequestFrom(Service& service, Method method, void* tag) {
    (service.*method)(&context(), &stream_, &host().queue, tag);
  }

 protected:
  // Must lead to Reply, now or later. `request` lasts as long as the call.
  virtual void OnRequest(const In& request) = 0;

  Message<Out>& response() { return response_; }
  // Sends response(), or else the error. Only the first counts.
  void Reply(const absl::Status& status) {
    if (std::exchange(replied_, true) || done()) return;
    if (!status.ok()) return stream_.Finish(ToGrpc(status), finish_operation_.Tag(*this));
    const grpc::ByteBuffer bytes = Serialize(*response_);
    if (std::cmp_greater_equal(bytes.Length(), kLeastCountedBytes)) {
      // It is held twice until the client has read it.
      response_.Charge(2 * static_cast<int64_t>(bytes.Length()) - response_.bytes());
      load().writing_since = Clock::now();
    }
    stream_.WriteAndFinish(bytes, {}, grpc::Status::OK, finish_operation_.Tag(*this));
  }

 private:
  void OnAccept(const absl::Status& admitted) final {
    if (!admitted.ok()) return Reply(admitted);
    stream_.Read(&received_, read_operation_.Tag(*this));
  }

  void OnDrain() final {
    if (!load().receiving || !needs_authentication()) return;
    Reply(ServerDraining());
  }

  void Received(bool ok) {
    const auto length = static_cast<int64_t>(received_.Length());
    const absl::Status parsed = ok ? request_.Parse(received_, host().scheduler.memory())
                                   : absl::InvalidArgumentError("the call has no request");
    const auto lock = Lock();
    CountRead(length);
    load().receiving = false;
    if (done() || replied_) return;
    parsed.ok() ? OnRequest(*request_) : Reply(parsed);
  }

  grpc::ByteBuffer received_;
  RawStream stream_{&context()};
  Message<In> request_{queued_bytes(), host().scheduler.statistics().queued_bytes};
  Message<Out> response_{queued_bytes(), host().scheduler.statistics().queued_bytes};
  bool replied_ = false;
  Operation read_operation_{[this](bool ok) { Received(ok); }};
  Operation finish_operation_{[](bool) {}};
};

}  // namespace runnel
