#include "server/http/response.h"

#include "formats/json.h"

namespace runnel {
namespace {

int HttpCodeOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
    case kFailedPrecondition:
    case kOutOfRange:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kAlreadyExists:
    case kAborted:
      return 409;
    case kDataLoss:
    case kDeadlineExceeded:
      return 410;
    case kUnimplemented:
      return 501;
    case kUnavailable:
    case kResourceExhausted:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

std::string ErrorJson(const absl::Status& error, bool ends_stream) {
  // It may quote what a client has sent.
  constexpr size_t kLongest = 2000;
  Json json = {{"error", std::string(error.message().substr(0, kLongest))},
               {"code", absl::StatusCodeToString(error.code())}};
  if (ends_stream) json["closed"] = true;
  return JsonText(json);
}

HttpResponse ErrorResponse(const absl::Status& error, int code) {
  HttpResponse response{.code = code != 0 ? code : HttpCodeOf(error.code()),
                        .body = ErrorJson(error) + "\n"};
  if (response.code == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

HttpResponse WrongMethod(const std::string& allowed) {
  HttpResponse response =
      ErrorResponse(absl::InvalidArgumentError("this path takes only " + allowed), 405);
  response.headers.emplace_back("Allow", allowed);
  return response;
}

}  // namespace runnel
