// Reads an ONNX file into a Graph whose every operator can be lowered, with constants folded.
// Both functions throw ModelError, or LimitError if the weights need more than `memory_bytes`.
// Messages do not repeat the model's path. An input with an initializer stays an input if `named`.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "engine/graph/graph.h"

namespace runnel {

// External data is found by LocateExternalData.
Graph ImportFile(const std::string& path, int64_t memory_bytes,
                 const std::set<std::string>& named = {});

// From a file's contents. Such a model can have no external data.
Graph ImportBytes(std::string_view onnx, int64_t memory_bytes,
                  const std::set<std::string>& named = {});

}  // namespace runnel
