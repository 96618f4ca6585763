// A public model with inputs and expected outputs, from the folder that RUNNEL_TEST_DATA names.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/model_options.h"

namespace runnel {

struct ZooCase {
  std::string model_path;
  ModelOptions options;
  double tolerance = 0;
  // "OUTPUT=INPUT" to its shape.
  std::map<std::string, Shape> state;
  // By name, each [streams,chunks,*shape].
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> expected;
};

// Nothing without the folder. Throws if a file in it is damaged.
std::optional<ZooCase> ReadZooCase(const std::string& name);

// One chunk of a tensor of the case.
Tensor ChunkOf(const Tensor& all, int64_t stream, int64_t chunk);

}  // namespace runnel
