#include "server/http/connection.h"

#include <algorithm>
#include <boost/asio/post.hpp>

#include "server/http/exchanges.h"

namespace runnel {
namespace {

// A kilobyte a second.
constexpr std::chrono::milliseconds kTimeForByte{1};

}  // namespace

HttpConnection::HttpConnection(HttpConnections& all, uint64_t number, Strand strand, int socket)
    : all_(all),
      number_(number),
      strand_(std::move(strand)),
      transport_(strand_, socket, options().tls ? options().tls().get() : nullptr),
      deadline_(Clock::now() + options().timeout) {}

void HttpConnection::Start() {
  transport_.Handshake(WhileOpen([this](size_t) {
    Become(NewExchanges(*this));
    dialogue_->Advance();
  }));
}

void HttpConnection::Wake() {
  if (waking_.exchange(true)) return;
  boost::asio::post(strand_, [this, self = shared_from_this()] {
    waking_ = false;
    if (!closed_) dialogue_->Advance();
  });
}

void HttpConnection::Abort() {
  boost::asio::post(strand_, [self = shared_from_this()] { self->Close(); });
}

void HttpConnection::Offload(std::function<void()> work) {
  boost::asio::post(all_.side_threads_, std::move(work));
}

void HttpConnection::CheckDeadline(Clock::time_point now) {
  if (now < deadline()) return;
  boost::asio::post(strand_, [this, self = shared_from_this(), now] {
    if (closed_ || now < deadline()) return;
    dialogue_ != nullptr ? dialogue_->OnDeadline() : Close();
  });
}

void HttpConnection::Close() {
  if (std::exchange(closed_, true)) return;
  transport_.Close();
  SetHandler(nullptr);
  all_.Remove(number_);
}

Clock::time_point HttpConnection::AtLeastPace(Clock::time_point deadline, size_t bytes) const {
  return std::min(deadline + static_cast<int64_t>(bytes) * kTimeForByte,
                  Clock::now() + options().timeout);
}

bool HttpConnection::IsTaking() {
  const int64_t before = std::exchange(delivered_, transport_.bytes_delivered());
  return (delivered_ - before) * kTimeForByte >= options().timeout;
}

void HttpConnection::SetHandler(std::shared_ptr<HttpHandler> handler) {
  if (const auto before = std::exchange(handler_, std::move(handler))) before->OnOver();
}

const HttpPortOptions& HttpConnection::options() const { return all_.options_; }
HttpCounts& HttpConnection::counts() const { return all_.counts_; }

void HttpConnections::Add(boost::asio::io_context& loop, int socket) {
  const std::lock_guard lock(mutex_);
  const auto connection =
      std::make_shared<HttpConnection>(*this, ++added_, boost::asio::make_strand(loop), socket);
  open_.emplace_hint(open_.end(), added_, connection);
  counts_.connections = std::ssize(open_);
  boost::asio::post(connection->strand(), [connection] { connection->Start(); });
}

void HttpConnections::Remove(uint64_t number) {
  const std::lock_guard lock(mutex_);
  open_.erase(number);
  counts_.connections = std::ssize(open_);
}

void HttpConnections::KeepNewest(int64_t most) {
  const std::lock_guard lock(mutex_);
  while (std::ssize(open_) > std::max<int64_t>(most, 0)) {
    open_.extract(open_.begin()).mapped()->Abort();
  }
}

void HttpConnections::CheckDeadlines(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  for (const auto& [number, connection] : open_) connection->CheckDeadline(now);
}

}  // namespace runnel
