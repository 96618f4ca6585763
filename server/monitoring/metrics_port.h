// A read-only HTTP port, for metrics, probes and the status page.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "server/http/port.h"

namespace runnel {

// Has a thread of its own, so that it answers when the workers are stuck.
class MetricsPort {
 public:
  // By the path's one segment, which for "/" is empty. They are called one at a time.
  using Pages = std::map<std::string, std::function<HttpResponse()>>;

  // `address` is HOST:PORT, where port 0 picks a free one. What the pages read must outlive this.
  static absl::StatusOr<std::unique_ptr<MetricsPort>> Start(const std::string& address,
                                                            Pages pages);
  ~MetricsPort();

  int port() const { return port_->port(); }

 private:
  class PageHandler;
  struct Unsent {
    std::weak_ptr<HttpLink> link;
    size_t bytes = 0;
  };

  MetricsPort(ListeningSockets sockets, Pages pages);
  HttpResponse PageFor(const HttpRequest& request) const;
  // Closes the oldest connections whose clients leave too much unread.
  void MakeRoomForAnswer();

  const Pages pages_;
  // Newest first.
  std::list<Unsent> unsent_;
  const std::unique_ptr<HttpPort> port_;
  std::jthread thread_;
};

}  // namespace runnel
