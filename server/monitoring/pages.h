// What the metrics port serves.
#pragma once

#include "server/catalog/reload_statistics.h"
#include "server/monitoring/metrics_port.h"
#include "server/server.h"

namespace runnel {

class RedisStore;

// /, /metrics, /healthz and /readyz. The arguments must outlive the pages; `store` may be null.
MetricsPort::Pages StatusPages(const Server& server, const Catalog& catalog,
                               const ReloadStatistics& reload, const RedisStore* store);

}  // namespace runnel
