// Which web pages may call the HTTP port.
#pragma once

#include <absl/status/status.h>

#include "server/http/options.h"
#include "server/http/request.h"

namespace runnel {

// Admits a request that names no origin, as programs do, or the server's own, or an allowed one.
// `is_open` says that it needed no token or certificate.
absl::Status CheckOrigin(const HttpRequest& request, const HttpOptions& options, bool is_open);

}  // namespace runnel
