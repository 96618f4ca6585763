// A call on the HTTP port: one request, or one WebSocket.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "server/http/handler.h"
#include "server/rpc/call.h"
#include "server/web/incoming.h"

namespace runnel {

// See Call for the rules on locking.
class HttpCall : public Call, public HttpHandler {
 public:
  HttpCall(ProtocolHost& host, HttpRequest request);
  ~HttpCall() override { Charge(-queued_bytes()); }

  // Serves a route with a Derived(host, request, args...) for each request.
  template <typename Derived, typename... Args>
  static HttpService Service(ProtocolHost& host, Args... args) {
    return [&host, args...](HttpRequest request) -> std::shared_ptr<HttpHandler> {
      return std::make_shared<Derived>(host, std::move(request), args...);
    };
  }

 protected:
  // The caller and its origin have been admitted. Must lead to Reply, now or later.
  virtual void OnRequest() = 0;
  // As HttpHandler::OnData. No piece of a body follows Reply.
  virtual void OnPiece(std::string_view /*piece*/, bool /*is_last*/, bool /*is_text*/) {}

  const HttpRequest& request() const { return peer_.request; }
  // Only the first counts.
  void Reply(HttpResponse response);
  void Reply(const absl::Status& error) { Reply(ErrorResponse(error)); }
  bool replied() const { return replied_; }
  // Replies, unless the request has that method.
  bool Requires(const char* method);
  // Adds a piece to `incoming`, and shows the memory guard what that holds until its last.
  absl::Status Gather(std::string_view piece, bool is_last, Incoming& incoming);
  // Adds to queued_bytes(). What is left goes with the call.
  void Charge(int64_t bytes);

  // These two need no lock. See HttpLink.
  void Wake();
  void Offload(std::function<void()> work);

 private:
  struct HttpPeer final : Peer {
    explicit HttpPeer(HttpRequest head) : request(std::move(head)) {}
    std::string_view Header(std::string_view name) const override { return request.Header(name); }
    std::vector<std::string> CertificateNames() const override { return request.certificate_names; }

    HttpRequest request;
  };

  void OnHead(std::weak_ptr<HttpLink> link) final;
  void OnData(std::string_view piece, bool is_last, bool is_text) final;
  std::optional<HttpResponse> TakeResponse() final;
  void OnOver() final { Done(); }

  const Peer& peer() const final { return peer_; }
  int peer_port() const final { return -1; }
  void Abort(const absl::Status& why) final;

  void Begin();

  const HttpPeer peer_;
  std::weak_ptr<HttpLink> link_;
  std::optional<HttpResponse> response_;
  bool origin_allowed_ = false;
  bool replied_ = false;
};

// Whether a WebSocket's client has offered the subprotocol that the server speaks.
inline constexpr char kSubprotocol[] = "runnel";
bool OffersSubprotocol(const HttpRequest& request);

}  // namespace runnel
