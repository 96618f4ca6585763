// Which service a request goes to.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/http/handler.h"

namespace runnel {

// By the first segments of the path.
using HttpRoutes = std::map<std::vector<std::string>, HttpService>;

// Takes the longest route that fits. There must be an empty one.
inline std::shared_ptr<HttpHandler> Route(const HttpRoutes& routes, HttpRequest request) {
  const HttpService* longest = nullptr;
  for (const auto& [start, service] : routes) {
    if (std::ranges::mismatch(start, request.path).in1 == start.end()) longest = &service;
  }
  return (*longest)(std::move(request));
}

}  // namespace runnel
