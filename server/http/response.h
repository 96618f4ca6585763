// HTTP responses, and errors as JSON.
#pragma once

#include <absl/status/status.h>

#include <string>

#include "server/http/request.h"

namespace runnel {

// A response with this code accepts a WebSocket.
inline constexpr int kSwitchingProtocols = 101;

struct HttpResponse {
  int code = 200;
  std::string content_type = "application/json";
  std::string body;
  HttpFields headers;
};

// {"error":"what is wrong","code":"NOT_FOUND"}
std::string ErrorJson(const absl::Status& error, bool ends_stream = false);
// A `code` of zero takes the one that is closest to the error's.
HttpResponse ErrorResponse(const absl::Status& error, int code = 0);
HttpResponse WrongMethod(const std::string& allowed);

}  // namespace runnel
