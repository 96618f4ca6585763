// How a request, or a WebSocket, is served. No HTTP library shows here.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/request.h"
#include "server/http/response.h"

namespace runnel {

// A handler's way to its connection. Safe to use from any thread, and never calls back at once.
class HttpLink {
 public:
  // Has the connection ask the handler again for what it has to send, and whether it takes more.
  virtual void Wake() = 0;
  // Closes it, and drops what is unsent.
  virtual void Abort() = 0;
  // Runs `work` on a side thread, so that it holds up no other connection.
  virtual void Offload(std::function<void()> work) = 0;

 protected:
  ~HttpLink() = default;
};

struct SocketMessage {
  enum class Kind : uint8_t { kText, kBinary, kClose };

  Kind kind = Kind::kText;
  // For kClose, the reason.
  std::string data;
  uint16_t close_code = 0;
};

// The connection makes one call at a time, on any of its port's threads. None may block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  virtual void OnHead(std::weak_ptr<HttpLink> link) = 0;
  // The next piece of the body, or of a WebSocket's message. The last piece may be empty.
  virtual void OnData(std::string_view /*piece*/, bool /*is_last*/, bool /*is_text*/) {}
  // Asked after each of those two, and after Wake. A response may come before the body has.
  virtual std::optional<HttpResponse> TakeResponse() = 0;
  // The last call: the response has been written, or the connection has closed.
  virtual void OnOver() {}

  // For a WebSocket. The first also tells that the message before has been written, and is asked
  // with each ping too.
  virtual std::optional<SocketMessage> TakeMessage() { return std::nullopt; }
  virtual bool WantsData() { return false; }
};

using HttpService = std::function<std::shared_ptr<HttpHandler>(HttpRequest)>;

}  // namespace runnel
