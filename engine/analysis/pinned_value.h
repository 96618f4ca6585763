// Reads the value of `--set NAME=VALUE`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/graph/graph.h"

namespace runnel {

// `text` is one number, which fills `shape`, or a comma-separated list in row-major order. Free
// axes are 1, but for the last, which takes up the list. Throws ModelError.
Value ParsePinnedValue(const Declaration& input, const std::optional<Shape>& shape,
                       const std::string& text, int64_t max_elements);

}  // namespace runnel
