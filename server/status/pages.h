// What the metrics port serves.
#pragma once

#include "server/reload/reload_statistics.h"
#include "server/server.h"
#include "server/status/http_server.h"

namespace runnel {

class SequenceStore;

// /, /metrics, /healthz and /readyz. The arguments must outlive the pages; `store` may be null.
HttpServer::Pages StatusPages(const Server& server, const Catalog& catalog,
                              const ReloadStatistics& reload, const SequenceStore* store);

}  // namespace runnel
