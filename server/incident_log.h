#pragma once

#include <cstdint>
#include <span>

#include "server/scheduling/incidents.h"

namespace runnel {

// The IncidentWriter of a server: a warning for each.
void LogIncidents(std::span<const Incident> incidents, int64_t left_out);

}  // namespace runnel
