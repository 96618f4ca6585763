#include "server/web/http_call.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>
#include <vector>

#include "server/web/origin.h"

namespace runnel {
namespace {

std::vector<std::string> SubprotocolsOf(const HttpRequest& request) {
  return absl::StrSplit(std::string(request.Header("sec-websocket-protocol")),
                        absl::ByAnyChar(", \t"), absl::SkipEmpty());
}

// A browser can set no other header on a WebSocket, and a URL ends up in logs.
HttpRequest WithTokenAsHeader(HttpRequest request) {
  const std::string prefix = std::string(kSubprotocol) + ".token.";
  for (const std::string& offer : SubprotocolsOf(request)) {
    std::string token;
    if (offer.starts_with(prefix) &&
        absl::WebSafeBase64Unescape(offer.substr(prefix.size()), &token)) {
      request.headers.emplace("authorization", "Bearer " + token);
    }
  }
  return request;
}

HttpResponse PreflightAnswer(const HttpRequest& request) {
  return {.headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers",
                       std::string(request.Header("access-control-request-headers"))},
                      {"Access-Control-Max-Age", "600"}}};
}

}  // namespace

bool OffersSubprotocol(const HttpRequest& request) {
  return std::ranges::count(SubprotocolsOf(request), std::string(kSubprotocol)) > 0;
}

HttpCall::HttpCall(ProtocolHost& host, HttpRequest request)
    : Call(host), peer_(WithTokenAsHeader(std::move(request))) {
  // That stands for memory which gRPC does not account for.
  load().receiving = false;
}

void HttpCall::OnHead(std::weak_ptr<HttpLink> link) {
  link_ = std::move(link);
  Begin();
  RunAfterUnlock();
}

void HttpCall::Begin() {
  const auto lock = Lock();
  // A browser asks so before it sends a token.
  const bool is_preflight = request().method == "OPTIONS";
  const absl::Status admitted = is_preflight ? absl::OkStatus() : Admit();
  const bool is_open = !is_preflight && admitted.ok() && needs_authentication() && caller().empty();
  const absl::Status allowed = CheckOrigin(request(), host().http, is_open);
  if (!allowed.ok()) return Reply(Logged(allowed));
  origin_allowed_ = !request().Header("origin").empty();
  if (is_preflight) return Reply(PreflightAnswer(request()));
  admitted.ok() ? OnRequest() : Reply(admitted);
}

void HttpCall::OnData(std::string_view piece, bool is_last, bool is_text) {
  {
    const auto lock = Lock();
    if (!response_) OnPiece(piece, is_last, is_text);
  }
  RunAfterUnlock();
}

std::optional<HttpResponse> HttpCall::TakeResponse() {
  const auto lock = Lock();
  return std::exchange(response_, std::nullopt);
}

void HttpCall::Reply(HttpResponse response) {
  if (std::exchange(replied_, true) || done()) return;
  if (origin_allowed_) {
    response.headers.emplace_back("Access-Control-Allow-Origin", request().Header("origin"));
    response.headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  if (std::ssize(response.body) >= kLeastCountedBytes) {
    Charge(std::ssize(response.body));
    load().writing_since = Clock::now();
  }
  response_ = std::move(response);
  Wake();
}

bool HttpCall::Requires(const char* method) {
  if (request().method != method) Reply(WrongMethod(method));
  return request().method == method;
}

absl::Status HttpCall::Gather(std::string_view piece, bool is_last, Incoming& incoming) {
  absl::Status status = incoming.Append(piece, host().scheduler.memory());
  if (!status.ok()) std::exchange(incoming, {});
  const bool is_large = !is_last && incoming.size() >= kLeastCountedBytes;
  load().arriving_bytes = is_large ? static_cast<int64_t>(incoming.bytes().capacity()) : 0;
  load().arriving_since =
      is_large ? std::min(load().arriving_since, Clock::now()) : Clock::time_point::max();
  return status;
}

void HttpCall::Charge(int64_t bytes) {
  queued_bytes() += bytes;
  server_bytes() += bytes;
}

void HttpCall::Wake() {
  if (const auto link = link_.lock()) link->Wake();
}

void HttpCall::Offload(std::function<void()> work) {
  if (const auto link = link_.lock()) {
    link->Offload([self = shared_from_this(), work = std::move(work)] { work(); });
  }
}

void HttpCall::Abort(const absl::Status& /*why*/) {
  if (const auto link = link_.lock()) link->Abort();
}

}  // namespace runnel
