#include "server/http/exchanges.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/rfc6455.hpp>
#include <optional>
#include <sstream>

#include "server/http/url.h"
#include "server/http/websocket.h"

namespace runnel {
namespace {

namespace http = boost::beast::http;
using Parser = http::request_parser<http::buffer_body>;

constexpr size_t kMostHeadBytes = 32 << 10;
constexpr size_t kHeadReadBytes = 4 << 10;
constexpr size_t kBodyReadBytes = 64 << 10;
// Longer than the minute for which load balancers commonly keep an idle connection.
constexpr std::chrono::seconds kBetweenRequests{75};

std::optional<HttpRequest> RequestOf(const Parser& parser) {
  const auto& head = parser.get();
  HttpRequest request{
      .method = head.method() == http::verb::head ? "GET" : std::string(head.method_string()),
      .asks_for_websocket = boost::beast::websocket::is_upgrade(head)};
  if (!ReadTarget(head.target(), request)) return std::nullopt;
  for (const auto& field : head) {
    std::string& value = request.headers[absl::AsciiStrToLower(std::string(field.name_string()))];
    value.append(value.empty() ? "" : ",").append(field.value());
  }
  if (!parser.chunked()) request.content_length = parser.content_length().value_or(0);
  return request;
}

std::string HeadOf(const HttpResponse& response, bool keep_alive) {
  http::response<http::empty_body> head;
  head.result(response.code);
  if (!response.body.empty()) head.set(http::field::content_type, response.content_type);
  for (const auto& [name, value] : response.headers) head.insert(name, value);
  head.set(http::field::cache_control, "no-store");
  head.set("X-Content-Type-Options", "nosniff");
  head.content_length(response.body.size());
  // Spelt out, for clients of HTTP/1.0.
  head.set(http::field::connection, keep_alive ? "keep-alive" : "close");
  std::ostringstream text;
  text << head.base();
  return text.str();
}

class Exchanges final : public Dialogue {
 public:
  explicit Exchanges(HttpConnection& connection) : connection_(connection) { Expect(); }

  void Advance() override {
    while (phase_ == Phase::kRequest && !writing_) {
      HttpHandler* handler = connection_.handler();
      if (auto response = handler != nullptr ? handler->TakeResponse() : std::nullopt) {
        ++connection_.counts().responses[response->code];
        if (response->code == kSwitchingProtocols) return Upgrade(*response);
        return Respond(*std::move(response));
      }
      if (std::exchange(owes_continue_, false)) return Write("HTTP/1.1 100 Continue\r\n\r\n", "");
      if (handler != nullptr && parser_->is_done() && !std::exchange(told_end_, true)) {
        connection_.set_deadline(Clock::time_point::max());
        handler->OnData({}, /*is_last=*/true, /*is_text=*/false);
      } else if (reading_ || parser_->is_done() || !Parse()) {
        break;
      }
    }
    // While the handler works, a read tells whether the client has gone.
    if (phase_ == Phase::kRequest && !writing_ && !(told_end_ && received_.size() > 0)) Read();
  }

  void OnDeadline() override {
    if (!(phase_ == Phase::kRequest && parser_->got_some()) && connection_.IsTaking()) {
      return connection_.Allow(connection_.options().timeout);
    }
    if (phase_ != Phase::kRequest || writing_ || !parser_->got_some()) return connection_.Close();
    Refuse(absl::DeadlineExceededError("the request came too slowly"), 408);
  }

 private:
  enum class Phase : uint8_t { kRequest, kResponse, kGoodbye };

  void Expect() {
    phase_ = Phase::kRequest;
    told_end_ = owes_continue_ = false;
    parser_.emplace();
    parser_->header_limit(kMostHeadBytes);
    parser_->body_limit(UINT64_MAX);  // The handler has its own.
  }

  // Returns whether it got on.
  bool Parse() {
    if (received_.size() == 0) return false;
    std::array<char, kBodyReadBytes> piece;
    auto& body = parser_->get().body();
    body = {.data = piece.data(), .size = piece.size()};
    IoError error;
    const size_t used = parser_->put(received_.data(), error);
    received_.consume(used);
    const bool partial = error == http::error::need_more;
    // Beast bounds neither a chunk's size line nor the trailers.
    if (error == http::error::header_limit || (partial && received_.size() > kMostHeadBytes)) {
      return Refuse(
          absl::OutOfRangeError(absl::StrCat("the headers pass ", kMostHeadBytes, " bytes")), 431);
    }
    if (error && !partial && error != http::error::need_buffer) {
      return Refuse(absl::InvalidArgumentError("the request is not HTTP/1.1: " + error.message()));
    }
    if (connection_.handler() == nullptr) return parser_->is_header_done() && Begin();
    if (const size_t size = piece.size() - body.size; size > 0) {
      connection_.set_deadline(connection_.AtLeastPace(connection_.deadline(), size));
      connection_.handler()->OnData({piece.data(), size}, /*is_last=*/false, /*is_text=*/false);
    }
    return used > 0;
  }

  bool Begin() {
    std::optional<HttpRequest> request = RequestOf(*parser_);
    if (!request) return Refuse(absl::InvalidArgumentError("the path is not a valid URL's"));
    // Beast would take its body for the next request, where a proxy would not.
    if (const std::string coding(request->Header("transfer-encoding"));
        !coding.empty() && !absl::EqualsIgnoreCase(coding, "chunked")) {
      return Refuse(absl::InvalidArgumentError("the only Transfer-Encoding taken is chunked"));
    }
    request->certificate_names = connection_.transport().CertificateNames();
    owes_continue_ = absl::EqualsIgnoreCase(std::string(request->Header("expect")), "100-continue");
    connection_.Allow(connection_.options().timeout);
    connection_.SetHandler(connection_.options().service(*std::move(request)));
    connection_.handler()->OnHead(connection_.weak_from_this());
    return true;
  }

  bool Refuse(const absl::Status& why, int code = 400) {
    ++connection_.counts().responses[code];
    Respond(ErrorResponse(why, code), /*is_last=*/true);
    return false;
  }

  void Upgrade(const HttpResponse& response) {
    // A client must wait for the answer before it sends more.
    if (received_.size() > 0 || !parser_->is_done()) return connection_.Close();
    StartWebSocket(connection_, parser_->get().base(), response.headers);
  }

  void Respond(HttpResponse response, bool is_last = false) {
    phase_ = Phase::kResponse;
    // After a 503, a new connection may find another replica.
    keep_alive_ = !is_last && parser_->is_done() && parser_->keep_alive() && response.code != 503 &&
                  !connection_.options().for_probes;
    std::string head = HeadOf(response, keep_alive_);
    if (parser_->get().method() == http::verb::head) response.body.clear();
    Write(std::move(head), std::move(response.body));
  }

  void Write(std::string head, std::string body) {
    writing_ = true;
    unsent_ = {std::move(head), std::move(body)};
    connection_.Allow(connection_.options().timeout);
    WriteFrom(0);
  }

  void WriteFrom(size_t sent) {
    const auto& [head, body] = unsent_;
    if (sent == head.size() + body.size()) return Written();
    connection_.transport().WriteSome(
        {boost::asio::buffer(head) + sent,
         boost::asio::buffer(body) + (std::max(sent, head.size()) - head.size())},
        connection_.WhileOpen([this, sent](size_t bytes) { WriteFrom(sent + bytes); }));
  }

  void Written() {
    writing_ = false;
    std::string().swap(unsent_.second);
    if (phase_ == Phase::kRequest) return Advance();
    connection_.SetHandler(nullptr);
    if (keep_alive_) {
      connection_.Allow(kBetweenRequests);
      if (!reading_ && received_.capacity() > kHeadReadBytes) received_.shrink_to_fit();
      Expect();
      return Advance();
    }
    // To close with bytes unread would reset the connection, and could lose the response.
    phase_ = Phase::kGoodbye;
    connection_.EndWriting();
    Read();
  }

  void Read() {
    if (std::exchange(reading_, true)) return;
    if (phase_ == Phase::kGoodbye) received_.clear();
    const bool in_body = parser_->is_header_done() && !parser_->is_done();
    connection_.transport().ReadSome(
        received_.prepare(in_body ? kBodyReadBytes : kHeadReadBytes),
        connection_.WhileOpen([this](size_t bytes) { Received(bytes); }));
  }

  void Received(size_t bytes) {
    reading_ = false;
    received_.commit(bytes);
    if (phase_ == Phase::kGoodbye) return Read();
    if (!parser_->got_some()) connection_.Allow(connection_.options().timeout);
    Advance();
  }

  HttpConnection& connection_;
  Phase phase_ = Phase::kRequest;
  // Only a read that is under way may touch it.
  boost::beast::flat_buffer received_;
  std::optional<Parser> parser_;
  std::pair<std::string, std::string> unsent_;
  bool reading_ = false;
  bool writing_ = false;
  bool owes_continue_ = false;
  bool told_end_ = false;
  bool keep_alive_ = false;
};

}  // namespace

std::unique_ptr<Dialogue> NewExchanges(HttpConnection& connection) {
  return std::make_unique<Exchanges>(connection);
}

}  // namespace runnel
