#include "server/http/port.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <climits>
#include <future>
#include <optional>
#include <utility>

#include "server/http/connection.h"
#include "server/net/acceptor.h"
#include "server/net/descriptors.h"

namespace runnel {
namespace {

// One timer for all connections, since setting one for each message would cost more than its read.
constexpr std::chrono::milliseconds kDeadlineInterval{250};
constexpr std::chrono::seconds kLongestStall{5};
// The kernel's would grow to megabytes for each connection, which count against a container.
constexpr int kProbeBufferBytes = 64 << 10;

class AsioPort final : public HttpPort {
 public:
  explicit AsioPort(HttpPortOptions options) : connections_(std::move(options)) { Tick(); }

  void Listen(ListeningSockets sockets) override {
    const HttpPortOptions& options = connections_.options();
    sockets.SetOption(IPPROTO_TCP, TCP_NODELAY, 1);
    // Drops a peer that takes nothing for that long.
    sockets.SetOption(IPPROTO_TCP, TCP_USER_TIMEOUT,
                      static_cast<int>(std::min<int64_t>(options.keepalive.count(), INT_MAX)));
    if (options.for_probes) {
      sockets.SetOption(SOL_SOCKET, SO_RCVBUF, kProbeBufferBytes);
      sockets.SetOption(SOL_SOCKET, SO_SNDBUF, kProbeBufferBytes);
    }
    acceptor_.emplace(
        std::move(sockets), [this](int /*listener*/, int socket) { Adopt(socket); },
        /*uses_reserve=*/options.for_probes);
  }

  void Adopt(int socket) override {
    const HttpPortOptions& options = connections_.options();
    if (options.has_room && !options.has_room()) {
      ++without_room_;
      close(socket);
      return;
    }
    if (options.for_probes) connections_.KeepNewest(DescriptorLimit::Current().reserved() / 2 - 2);
    connections_.Add(loop_, socket);
    if (!options.for_probes) return;
    // No faster than the loop closes those that have made way.
    std::promise<void> turned;
    const std::future<void> turn = turned.get_future();
    boost::asio::post(loop_, [turned = std::move(turned)]() mutable { turned.set_value(); });
    turn.wait();
  }

  void Close() override {
    if (acceptor_) acceptor_->Stop();
    connections_.KeepNewest(0);
  }

  bool Await(absl::FunctionRef<void()> woken) override {
    const bool handled = loop_.run_one() > 0;
    woken();
    return handled;
  }
  Polled Poll(bool /*thorough*/) override {
    if (loop_.poll_one() > 0) return Polled::kEvent;
    return loop_.stopped() ? Polled::kStopped : Polled::kNothing;
  }
  void Interrupt() override {
    boost::asio::post(loop_, [] {});
  }
  void Stop() override { loop_.stop(); }

  int port() const override { return acceptor_->port(); }
  int64_t connections_refused() const override { return acceptor_->refused() + without_room_; }
  const HttpCounts& counts() const override { return connections_.counts(); }
  bool alive() const override { return Clock::now() - last_tick_.load() < kLongestStall; }

 private:
  void Tick() {
    last_tick_ = Clock::now();
    connections_.CheckDeadlines(last_tick_);
    timer_.expires_after(kDeadlineInterval);
    timer_.async_wait([this](const boost::system::error_code&) { Tick(); });
  }

  // The loop's last handlers hold connections, which must not outlive this.
  HttpConnections connections_;
  boost::asio::io_context loop_;
  boost::asio::steady_timer timer_{loop_};
  std::atomic<Clock::time_point> last_tick_;
  std::atomic<int64_t> without_room_ = 0;
  std::optional<Acceptor> acceptor_;
};

}  // namespace

std::unique_ptr<HttpPort> HttpPort::Create(HttpPortOptions options) {
  return std::make_unique<AsioPort>(std::move(options));
}

}  // namespace runnel
