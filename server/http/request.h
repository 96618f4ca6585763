// The head of an HTTP request.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace runnel {

using HttpFields = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // Empty if it was not sent. `name` is in lower case.
  std::string_view Header(std::string_view name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? std::string_view(found->second) : std::string_view();
  }

  // HEAD comes as GET.
  std::string method;
  // Both are decoded. "/" has no segment.
  std::vector<std::string> path;
  HttpFields query;
  // The values of a repeated header are joined by commas.
  std::map<std::string, std::string, std::less<>> headers;
  // Unset for a body that comes in chunks.
  std::optional<uint64_t> content_length;
  bool asks_for_websocket = false;
  // The subject and the alternative names of the client's certificate, if one was verified.
  std::vector<std::string> certificate_names;
};

}  // namespace runnel
