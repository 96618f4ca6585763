#include "server/status/http_server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>

#include <system_error>

namespace runnel {
namespace {

constexpr int kMostHeaderBytes = 32 << 10;
constexpr int kSilenceSeconds = 30;

event_base* NewLoop() {
  static const int kSetUp = [] {
    event_set_log_callback([](int, const char* message) { spdlog::debug("HTTP: {}", message); });
    return evthread_use_pthreads();
  }();
  static_cast<void>(kSetUp);
  return event_base_new();
}

int BoundPort(int socket) {
  // The port is at the same place in an IPv4 address.
  sockaddr_in6 address{};
  socklen_t size = sizeof(address);
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace

HttpServer::HttpServer()
    : loop_(NewLoop(), event_base_free), http_(evhttp_new(loop_.get()), evhttp_free) {
  evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(http_.get(), kMostHeaderBytes);
  evhttp_set_max_body_size(http_.get(), 0);
  evhttp_set_timeout(http_.get(), kSilenceSeconds);
  evhttp_set_gencb(http_.get(), Answer, this);
}

HttpServer::~HttpServer() { event_base_loopexit(loop_.get(), nullptr); }

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              Pages pages) {
  const size_t colon = address.rfind(':');
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]"));
  std::unique_ptr<HttpServer> server(new HttpServer);
  errno = 0;
  evhttp_bound_socket* socket = evhttp_bind_socket_with_handle(
      server->http_.get(), host.c_str(), std::stoi(address.substr(colon + 1)));
  if (socket == nullptr) {
    const std::string cause = errno != 0 ? std::generic_category().message(errno) : "unknown host";
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address, " (", cause,
                                               "); choose another address with --metrics-listen"));
  }
  // Out of file descriptors, the loop would spin on a connection that it cannot accept.
  evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(socket), [](evconnlistener*, void*) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  });
  server->port_ = BoundPort(evhttp_bound_socket_get_fd(socket));
  server->pages_ = std::move(pages);
  server->thread_ = std::jthread(event_base_dispatch, server->loop_.get());
  return server;
}

void HttpServer::Answer(evhttp_request* request, void* server) {
  const Pages& pages = static_cast<HttpServer*>(server)->pages_;
  const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const auto found = pages.find(path != nullptr ? path : "");
  const Page page =
      found != pages.end() ? found->second() : Page{.body = "not found\n", .code = HTTP_NOTFOUND};
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", page.content_type.c_str());
  evhttp_add_header(headers, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'");
  evhttp_add_header(headers, "Cache-Control", "no-store");
  if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
    evbuffer_add(evhttp_request_get_output_buffer(request), page.body.data(), page.body.size());
  }
  evhttp_send_reply(request, page.code, nullptr, nullptr);
}

}  // namespace runnel
