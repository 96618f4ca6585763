// A call with one request and one response.
#pragma once

#include <grpcpp/support/async_unary_call.h>

#include <utility>

#include "server/rpc/call.h"
#include "server/rpc/message.h"
#include "server/rpc/status.h"

namespace runnel {

// See Call for the rules on locking.
template <typename In, typename Out>
class UnaryCall : public Call {
 public:
  using Call::Call;

  template <typename Service, typename Method>
  void RequestFrom(Service& service, Method method, void* tag) {
    (service.*method)(&context(), &received_, &responder_, &host().queue, &host().queue, tag);
  }

 protected:
  // Must lead to Reply, now or later. `request` lasts as long as the call.
  virtual void OnRequest(const In& request) = 0;

  Message<Out>& response() { return response_; }
  // Sends response(), or else the error. Only the first counts.
  void Reply(const absl::Status& status) {
    if (std::exchange(replied_, true) || done()) return;
    if (status.ok()) {
      responder_.Finish(Serialize(*response_), grpc::Status::OK, finish_operation_.Tag(*this));
    } else {
      responder_.FinishWithError(ToGrpc(status), finish_operation_.Tag(*this));
    }
  }

 private:
  void OnAccept(const absl::Status& admitted) final {
    if (!admitted.ok()) return Reply(admitted);
    if (!request_.Parse(received_)) return Reply(Unreadable<In>());
    OnRequest(*request_);
  }

  grpc::ByteBuffer received_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder_{&context()};
  Message<In> request_{queued_bytes(), host().scheduler.statistics().queued_bytes};
  Message<Out> response_{queued_bytes(), host().scheduler.statistics().queued_bytes};
  bool replied_ = false;
  Operation finish_operation_{[](bool) {}};
};

}  // namespace runnel
