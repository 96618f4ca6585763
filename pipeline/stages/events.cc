#include "pipeline/stages/events.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "pipeline/stages/flow.h"

namespace runnel {
namespace {

std::string Dumped(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace

void EmitEvent(Flow& flow, SignalId events, std::initializer_list<EventField> fields) {
  nlohmann::ordered_json event;
  for (const EventField& field : fields) {
    std::visit([&](auto value) { event[field.first] = value; }, field.second);
  }
  const std::string line = Dumped(event) + '\n';
  std::ranges::copy(std::as_bytes(std::span(line)), flow.Emit(events, std::ssize(line), 1));
}

std::string JsonText(std::string_view text) { return Dumped(text); }

}  // namespace runnel
