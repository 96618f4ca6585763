// An asynchronous call of gRPC: being accepted, and staying alive for its operations.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <utility>

#include "server/rpc/call.h"
#include "server/rpc/grpc_events.h"

namespace runnel {

class GrpcPeer final : public Peer {
 public:
  explicit GrpcPeer(const grpc::ServerContext& context) : context_(context) {}

  std::string_view Header(std::string_view name) const override;
  std::vector<std::string> CertificateNames() const override;

 private:
  const grpc::ServerContext& context_;
};

// Lives while gRPC has an operation of its own, or anyone holds it.
class GrpcCall : public Call {
 public:
  using Call::Call;

  // Waits for a call of one method, and makes a Derived(host, args...) for each that comes. The
  // method must be raw: `Accept<MyCall>(host, service, &MyService::RequestName)`, where MyService
  // derives from the generated WithRawMethod_Name, or from WithUnaryCall.
  template <typename Derived, typename Service, typename Method, typename... Args>
  static void Accept(ProtocolHost& host, Service& service, Method method, Args... args) {
    const auto call = std::make_shared<Derived>(host, args...);
    call->RequestFrom(service, method, call->Expect([=, &host, &service] {
      Accept<Derived>(host, service, method, args...);
    }));
  }

 protected:
  // One kind of gRPC operation, of which one at a time is in flight. `handler` takes the lock.
  class Operation final : public Completion {
   public:
    explicit Operation(std::function<void(bool ok)> handler) : handler_(std::move(handler)) {}
    // The tag for gRPC. Keeps `call` alive until the handler has run.
    void* Tag(Call& call);
    void Abandon() { call_ = nullptr; }
    void Complete(bool ok) override;

   private:
    std::function<void(bool ok)> handler_;
    std::shared_ptr<Call> call_;
  };

  // `admitted` says why the caller may not go on, if so.
  virtual void OnAccept(const absl::Status& admitted) = 0;

  grpc::ServerContext& context() { return context_; }
  void CountRead(int64_t bytes) {
    load().bytes_read += bytes;
    ++load().messages_read;
  }

 private:
  const Peer& peer() const final { return peer_; }
  int peer_port() const final;
  void Abort(const absl::Status& why) final;

  void* Expect(std::function<void()> accept_next);
  void Accepted(bool ok);

  grpc::ServerContext context_;
  const GrpcPeer peer_{context_};
  std::function<void()> accept_next_;
  Operation accept_operation_{[this](bool ok) { Accepted(ok); }};
  Operation done_operation_{[this](bool) { Done(); }};
};

}  // namespace runnel
