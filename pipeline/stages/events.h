// Writes events as lines of JSON.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "pipeline/stages/stage.h"

namespace runnel {

using EventField = std::pair<const char*, std::variant<double, int64_t, std::string_view>>;

void EmitEvent(Flow& flow, SignalId events, std::initializer_list<EventField> fields);

// With its quotes, and so a scalar of YAML too. Bytes that are not UTF-8 become U+FFFD.
std::string JsonText(std::string_view text);

}  // namespace runnel
