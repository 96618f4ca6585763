// A client's JSON, and the tensors in it.
#pragma once

#include <absl/status/statusor.h>

#include <initializer_list>
#include <memory>
#include <nlohmann/json.hpp>
#include <string_view>

#include "engine/tensor.h"
#include "server/memory/budget.h"

namespace runnel {

inline constexpr int kDeepestJson = 40;

struct JsonObject {
  // Not formats/json.h's kind, which takes quadratic time for many keys.
  nlohmann::json value;
  MemoryCharge charge;
};

absl::StatusOr<JsonObject> ParseJsonObject(std::string_view text,
                                           const std::shared_ptr<MemoryBudget>& budget);

// Refuses an object that has any other key.
absl::Status CheckKeys(const nlohmann::json& object, std::initializer_list<const char*> known);

// From a number, or nested lists of equal lengths. Errors name the input.
absl::StatusOr<Tensor> ReadJsonTensor(const nlohmann::json& nested, DataType type,
                                      std::string_view name);

}  // namespace runnel
