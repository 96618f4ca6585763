// Reads a tensor as a user types it, in ModelOptions::pinned and ModelOptions::initial.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/values/value.h"

namespace runnel {

struct ValueRules {
  int64_t max_elements;
  bool may_be_infinite = false;
};

// `text` is one number, which fills `shape`, or a comma-separated list in row-major order. Free
// axes are 1, but for the last, which takes up the list. Throws ModelError, which starts with
// `subject`.
Value ParseValue(const std::string& subject, DataType type, const std::optional<Shape>& shape,
                 const std::string& text, const ValueRules& rules);

}  // namespace runnel
