#include "server/monitoring/http_server.h"

#include <absl/strings/str_cat.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <chrono>
#include <utility>

namespace runnel {
namespace {

// The kernel's would grow to megabytes for each connection, which count against a container.
constexpr int kSocketBufferBytes = 64 << 10;

event_base* NewLoop() {
  static const int kSetUp = [] {
    event_set_log_callback([](int, const char* message) { spdlog::debug("HTTP: {}", message); });
    return evthread_use_pthreads();
  }();
  static_cast<void>(kSetUp);
  return event_base_new();
}

bufferevent* NewConnection(event_base* /*loop*/, void* connections) {
  return static_cast<HttpConnections*>(connections)->Add();
}

}  // namespace

HttpServer::HttpServer(ListeningSockets sockets, Pages pages)
    : sockets_(std::move(sockets)),
      pages_(std::move(pages)),
      loop_(NewLoop(), event_base_free),
      connections_(loop_.get()),
      http_(evhttp_new(loop_.get()), evhttp_free) {
  evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(http_.get(), HttpConnections::kMostHeaderBytes);
  evhttp_set_max_body_size(http_.get(), 0);
  evhttp_set_bevcb(http_.get(), NewConnection, &connections_);
  evhttp_set_gencb(http_.get(), Answer, this);
  sockets_.SetOption(SOL_SOCKET, SO_RCVBUF, kSocketBufferBytes);
  sockets_.SetOption(SOL_SOCKET, SO_SNDBUF, kSocketBufferBytes);
  for (const int socket : sockets_.descriptors()) {
    evconnlistener* listener = evconnlistener_new(loop_.get(), nullptr, nullptr,
                                                  LEV_OPT_CLOSE_ON_EXEC, /*backlog=*/0, socket);
    evhttp_bind_listener(http_.get(), listener);
    // Out of file descriptors, the loop would spin on a connection that it cannot accept.
    evconnlistener_set_error_cb(listener, [](evconnlistener*, void*) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    });
    connections_.AddListener(listener);
  }
  thread_ = std::jthread(event_base_dispatch, loop_.get());
}

HttpServer::~HttpServer() { event_base_loopexit(loop_.get(), nullptr); }

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              Pages pages) {
  absl::StatusOr<ListeningSockets> sockets = ListeningSockets::Bind(address);
  if (!sockets.ok()) {
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address, " (",
                                               sockets.status().message(),
                                               "); choose another address with --metrics-listen"));
  }
  return std::unique_ptr<HttpServer>(new HttpServer(*std::move(sockets), std::move(pages)));
}

void HttpServer::Answer(evhttp_request* request, void* server) {
  auto& self = *static_cast<HttpServer*>(server);
  self.connections_.MakeRoomForAnswer();
  const Pages& pages = self.pages_;
  const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const auto found = pages.find(path != nullptr ? path : "");
  const Page page =
      found != pages.end() ? found->second() : Page{.body = "not found\n", .code = HTTP_NOTFOUND};
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", page.content_type.c_str());
  evhttp_add_header(headers, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'");
  evhttp_add_header(headers, "Cache-Control", "no-store");
  evhttp_add_header(headers, "Connection", "close");
  if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
    evbuffer_add(evhttp_request_get_output_buffer(request), page.body.data(), page.body.size());
  }
  evhttp_send_reply(request, page.code, nullptr, nullptr);
}

}  // namespace runnel
