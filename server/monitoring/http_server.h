// A read-only HTTP server, for metrics, probes and the status page.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "server/monitoring/http_connections.h"
#include "server/net/listening_sockets.h"

struct event_base;
struct evhttp;
struct evhttp_request;

namespace runnel {

struct Page {
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  int code = 200;
};

// Answers one request on each connection.
class HttpServer {
 public:
  // By path. They are called one at a time, on the server's thread.
  using Pages = std::map<std::string, std::function<Page()>>;

  // `address` is HOST:PORT, where port 0 picks a free one. What the pages read must outlive this.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address, Pages pages);
  ~HttpServer();

  int port() const { return sockets_.port(); }

 private:
  HttpServer(ListeningSockets sockets, Pages pages);
  static void Answer(evhttp_request* request, void* server);

  const ListeningSockets sockets_;
  const Pages pages_;
  std::unique_ptr<event_base, void (*)(event_base*)> loop_;
  HttpConnections connections_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_;
  std::jthread thread_;
};

}  // namespace runnel
