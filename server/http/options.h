// The settings of the HTTP port.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct ssl_ctx_st;

namespace runnel {

// Gives the settings for a new connection. Null means no TLS.
using TlsSource = std::function<std::shared_ptr<ssl_ctx_st>()>;

struct HttpOptions {
  // Empty means no port.
  std::string listen;
  // Of the pages elsewhere that may call it, as a browser writes them. "*" is any.
  std::vector<std::string> origins;
  // For a request's head, and the longest pause in a body, a response or a goodbye.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  // A posted recording, and its results.
  int64_t recording_bytes = int64_t{256} << 20;
  TlsSource tls;
};

}  // namespace runnel
