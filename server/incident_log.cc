#include "server/incident_log.h"

#include <array>
#include <vector>

#include "server/callers/names.h"
#include "server/log/log.h"

namespace runnel {

void LogIncidents(std::span<const Incident> incidents, int64_t left_out) {
  constexpr std::array kEvents = {"refused a stream", "a stream had its first failure",
                                  "a request failed"};
  for (const Incident& incident : incidents) {
    std::vector<LogField> fields = {{"model", incident.model},
                                    {"label", incident.label},
                                    {"caller", ShownCaller(incident.caller)}};
    if (incident.position) fields.push_back({"position", *incident.position});
    fields.push_back({"code", absl::StatusCodeToString(incident.error.code())});
    fields.push_back({"error", std::string(incident.error.message())});
    Warn(kEvents.at(static_cast<size_t>(incident.kind)), fields);
  }
  if (left_out == 0) return;
  Warn("left out more refusals and failures", {{"count", static_cast<uint64_t>(left_out)}});
}

}  // namespace runnel
