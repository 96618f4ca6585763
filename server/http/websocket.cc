#include "server/http/websocket.h"

#include <array>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <utility>
#include <vector>

namespace runnel {
namespace {

namespace websocket = boost::beast::websocket;

// The first holds a packet of live audio, and is all that a quiet socket keeps.
constexpr size_t kSmallPieceBytes = 4 << 10;
constexpr size_t kLargePieceBytes = 64 << 10;

// A connection's transport, as Beast wants it.
class BeastStream {
 public:
  using executor_type = Strand;

  explicit BeastStream(HttpConnection& connection) : connection_(connection) {}

  executor_type get_executor() const { return connection_.strand(); }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    connection_.transport().ReadSome(boost::beast::buffers_front(buffers),
                                     std::forward<Handler>(handler));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    Transport::Buffers all;
    for (const auto buffer : boost::beast::buffers_range_ref(buffers)) all.push_back(buffer);
    connection_.transport().WriteSome(all, std::forward<Handler>(handler));
  }

  // Beast calls this after the close frames. To close with bytes unread could lose the last ones.
  template <typename Handler>
  friend void async_teardown(boost::beast::role_type /*role*/, BeastStream& stream,
                             Handler&& handler) {
    stream.connection_.Allow(stream.connection_.options().timeout);
    stream.connection_.EndWriting();
    stream.tearing_down_ = true;
    stream.Discard(std::make_unique<Scrap>(), std::forward<Handler>(handler));
  }
  friend void beast_close_socket(BeastStream& stream) { stream.connection_.transport().Close(); }

  bool tearing_down() const { return tearing_down_; }

 private:
  using Scrap = std::array<char, kSmallPieceBytes>;

  void Discard(std::unique_ptr<Scrap> scrap, absl::AnyInvocable<void(IoError)> done) {
    const auto buffer = boost::asio::buffer(*scrap);
    connection_.transport().ReadSome(
        buffer, [this, scrap = std::move(scrap), done = std::move(done)](const IoError& error,
                                                                         size_t) mutable {
          error ? done({}) : Discard(std::move(scrap), std::move(done));
        });
  }

  HttpConnection& connection_;
  bool tearing_down_ = false;
};

class WebSocket final : public Dialogue {
 public:
  explicit WebSocket(HttpConnection& connection) : connection_(connection), stream_(connection) {
    ++connection_.counts().websockets;
    stream_.auto_fragment(false);
    stream_.read_message_max(0);  // The handler has its own limit, and words it.
    stream_.control_callback([this](websocket::frame_type, auto) {
      if (open_) Heard();
    });
  }
  ~WebSocket() override { --connection_.counts().websockets; }

  void Accept(boost::beast::http::request_header<> request, const HttpFields& headers) {
    stream_.set_option(websocket::stream_base::decorator([headers](websocket::response_type& head) {
      head.set(boost::beast::http::field::server, "runnel");
      for (const auto& [name, value] : headers) head.insert(name, value);
    }));
    stream_.async_accept(websocket::request_type(std::move(request)),
                         connection_.WhileOpen([this](size_t) {
                           open_ = true;
                           Heard();
                           Advance();
                         }));
  }

  void Advance() override {
    if (open_ && !writing_) Write();
    if (!open_ || reading_) return;
    // A message that has begun is read to its end, so that its pace is the peer's alone.
    if (!message_due_ && !connection_.handler()->WantsData()) return;
    reading_ = true;
    stream_.async_read_some(boost::asio::buffer(piece_),
                            connection_.WhileOpen([this](size_t bytes) { Received(bytes); }));
  }

  void OnDeadline() override {
    if (message_due_ && Clock::now() >= *message_due_) return connection_.Close();
    // A ping, or the close, waits behind all that the peer has yet to read.
    if (connection_.IsTaking()) return Heard();
    if (!open_ || stream_.next_layer().tearing_down()) return connection_.Close();
    // No answer could be heard while the handler takes nothing.
    if (reading_ && answer_due_) return connection_.Close();
    answer_due_ = reading_;
    AllowKeepalive();
    if (!std::exchange(pinging_, true)) {
      stream_.async_ping({}, connection_.WhileOpen([this](size_t) { pinging_ = false; }));
    }
    Advance();
  }

 private:
  void Heard() {
    answer_due_ = false;
    AllowKeepalive();
  }

  void AllowKeepalive() {
    connection_.set_deadline(std::min(Clock::now() + connection_.options().keepalive,
                                      message_due_.value_or(Clock::time_point::max())));
  }

  void Received(size_t bytes) {
    reading_ = false;
    if (!open_) return;
    const bool is_last = stream_.is_message_done();
    if (is_last) {
      message_due_.reset();
    } else {
      message_due_ = message_due_ ? connection_.AtLeastPace(*message_due_, bytes)
                                  : Clock::now() + connection_.options().timeout;
    }
    Heard();
    connection_.handler()->OnData({piece_.data(), bytes}, is_last, stream_.got_text());
    const size_t wanted = is_last ? kSmallPieceBytes : kLargePieceBytes;
    if (piece_.size() != wanted && (is_last || bytes == piece_.size())) {
      piece_ = std::vector<char>(wanted);
    }
    Advance();
  }

  void Write() {
    // Moving a short string over a long one would keep the long one's memory.
    sending_.reset();
    sending_ = connection_.handler()->TakeMessage();
    if (!sending_) return;
    writing_ = true;
    if (sending_->kind == SocketMessage::Kind::kClose) {
      open_ = false;
      message_due_.reset();
      connection_.Allow(2 * connection_.options().keepalive);
      const auto code = static_cast<websocket::close_code>(sending_->close_code);
      return stream_.async_close({code, sending_->data},
                                 connection_.WhileOpen([this](size_t) { connection_.Close(); }));
    }
    stream_.text(sending_->kind == SocketMessage::Kind::kText);
    stream_.async_write(boost::asio::buffer(sending_->data), connection_.WhileOpen([this](size_t) {
      writing_ = false;
      Advance();
    }));
  }

  HttpConnection& connection_;
  websocket::stream<BeastStream, /*deflateSupported=*/false> stream_;
  std::vector<char> piece_ = std::vector<char>(kSmallPieceBytes);
  std::optional<SocketMessage> sending_;
  // For more of a message that has begun.
  std::optional<Clock::time_point> message_due_;
  // From the handshake to the close frame.
  bool open_ = false;
  bool reading_ = false;
  bool writing_ = false;
  bool pinging_ = false;
  bool answer_due_ = false;
};

}  // namespace

void StartWebSocket(HttpConnection& connection, boost::beast::http::request_header<> request,
                    const HttpFields& headers) {
  auto socket = std::make_unique<WebSocket>(connection);
  socket->Accept(std::move(request), headers);
  connection.Become(std::move(socket));
}

}  // namespace runnel
