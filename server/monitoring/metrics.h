// The server's statistics as Prometheus metrics.
#pragma once

#include <string>

#include "server/catalog/catalog.h"
#include "server/server.h"

namespace runnel {

// Reads the counters as they stand, so a scrape is exact and costs the workers nothing.
std::string FormatMetrics(const Server& server, const Catalog& catalog);

}  // namespace runnel
