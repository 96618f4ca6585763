// Checks a chunk's inputs against a model, and remembers those that a plan was made for.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/model_info.h"
#include "engine/model_options.h"

namespace runnel {

// Errors name the tensor and what was expected. `kind` is "input" or "state".
absl::Status CheckTensor(const char* kind, const std::string& name, DataType type,
                         const Shape& shape, const TensorView& given);
absl::Status CheckInputs(const ModelInfo& info, const ModelLimits& limits,
                         std::span<const TensorView> inputs);

// What a plan takes for granted about one input.
struct InputForm {
  bool unused = false;
  DataType type = DataType::kFloat32;
  Shape shape;
  size_t byte_count = 0;
  // Set if it decided a shape or a branch.
  std::optional<std::vector<std::byte>> value;
};

using ChunkForm = std::vector<InputForm>;

// With no values.
ChunkForm FormOf(const ModelInfo& info, std::span<const TensorView> inputs);
bool Matches(const ChunkForm& form, std::span<const TensorView> inputs);

}  // namespace runnel
