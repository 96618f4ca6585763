#include "server/monitoring/metrics_port.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <optional>
#include <utility>

namespace runnel {

class MetricsPort::PageHandler final : public HttpHandler {
 public:
  PageHandler(MetricsPort& port, const HttpRequest& request)
      : port_(port), response_(port.PageFor(request)) {}

  void OnHead(std::weak_ptr<HttpLink> link) override {
    port_.MakeRoomForAnswer();
    place_ = port_.unsent_.insert(port_.unsent_.begin(), {std::move(link), response_.body.size()});
  }
  std::optional<HttpResponse> TakeResponse() override { return std::move(response_); }
  void OnOver() override { port_.unsent_.erase(place_); }

 private:
  MetricsPort& port_;
  HttpResponse response_;
  std::list<Unsent>::iterator place_;
};

MetricsPort::MetricsPort(ListeningSockets sockets, Pages pages)
    : pages_(std::move(pages)),
      port_(HttpPort::Create(
          {.service = [this](const HttpRequest& request) -> std::shared_ptr<HttpHandler> {
             return std::make_shared<PageHandler>(*this, request);
           },
           .for_probes = true})),
      thread_([this] {
        while (port_->Await([] {})) {
        }
      }) {
  port_->Listen(std::move(sockets));
}

MetricsPort::~MetricsPort() {
  port_->Close();
  port_->Stop();
}

absl::StatusOr<std::unique_ptr<MetricsPort>> MetricsPort::Start(const std::string& address,
                                                                Pages pages) {
  absl::StatusOr<ListeningSockets> sockets = ListeningSockets::Bind(address, "--metrics-listen");
  if (!sockets.ok()) return sockets.status();
  return std::unique_ptr<MetricsPort>(new MetricsPort(*std::move(sockets), std::move(pages)));
}

HttpResponse MetricsPort::PageFor(const HttpRequest& request) const {
  const auto found = pages_.find(absl::StrJoin(request.path, "/"));
  if (found == pages_.end()) return ErrorResponse(absl::NotFoundError("no such page"));
  if (request.method != "GET") return WrongMethod("GET");
  HttpResponse page = found->second();
  page.headers = {{"Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'"}};
  return page;
}

void MetricsPort::MakeRoomForAnswer() {
  constexpr size_t kMostUnsentBytes = 16 << 20;
  size_t bytes = 0;
  for (const Unsent& each : unsent_) {
    bytes += each.bytes;
    if (const auto link = each.link.lock(); link && bytes > kMostUnsentBytes) link->Abort();
  }
}

}  // namespace runnel
