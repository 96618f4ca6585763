// The server's statistics as Prometheus metrics.
#pragma once

#include <string>

#include "server/server.h"
#include "server/streams/catalog.h"
#include "server/streams/limits.h"

namespace runnel {

// Reads the counters as they stand, so a scrape is exact and costs the workers nothing.
std::string FormatMetrics(const Server& server, const Catalog& catalog, const Limits& limits);

}  // namespace runnel
