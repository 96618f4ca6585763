// A model as its callers see it, in a process or over the wire.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

struct TensorInfo {
  std::string name;
  DataType type = DataType::kFloat32;
  // For one chunk or window; kAnySize where chunks may differ.
  Shape shape;
  std::optional<int> time_axis;
  bool unused = false;
  // Not zero for a framed input, which takes [samples] or [samples, channels] of any length.
  int64_t window = 0;
  int64_t channels = 0;
  // Samples for each result of a framed input or an overlapped output.
  int64_t hop = 0;
};

struct ModelDescription {
  std::string name;
  int64_t version = 0;
  std::string fingerprint;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> state;
  std::string state_summary;
  int64_t sample_rate = 0;
  // The model takes audio in int16's range, so floats must come in that range too.
  bool unscaled = false;
};

struct ServedModel;
ModelDescription DescriptionOf(const ServedModel& model);

}  // namespace runnel
