#pragma once

#include <string>

#include "server/catalog/reload_statistics.h"
#include "server/server.h"

namespace runnel {

// HTML with no script: the models, the state found, open streams and latency.
std::string StatusPage(const Server& server, const Catalog& catalog,
                       const ReloadStatistics& reload);

}  // namespace runnel
