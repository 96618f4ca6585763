// The parts of a URL.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/http/request.h"

namespace runnel {

// Unset if a '%' starts no escape.
std::optional<std::string> PercentDecoded(std::string_view text, bool plus_is_space = false);

// Sets the request's path and query. Takes what browsers leave unescaped, such as '|', which RFC
// 3986 and so Boost's parser do not.
[[nodiscard]] bool ReadTarget(std::string_view target, HttpRequest& request);

}  // namespace runnel
