// JSON with keys in the order in which they were set.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace runnel {

using Json = nlohmann::ordered_json;

// A model's names need not be UTF-8, and the library would throw on those that are not.
inline std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace runnel
