// What a loaded model takes, returns and carries.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/model_options.h"
#include "engine/tensor.h"

namespace runnel {

struct TensorSpec {
  std::string name;
  DataType type = DataType::kFloat32;
  // For one chunk of one stream; kAnySize where chunks may differ.
  Shape shape;
  // The axis along which chunks may be cut or joined with no change in the results.
  std::optional<int> time_axis;
  // The axis that the file leaves free for a batch. In a model with state, a stream is one row.
  std::optional<int> batch_axis;
  // An input that the file declares and nothing uses. A chunk may leave it out.
  bool unused = false;
};

struct StateSpec {
  // The model's input; for state that the file does not expose, a name made from the node's.
  std::string name;
  // The model's output. Empty for state that the file does not expose.
  std::string output;
  DataType type = DataType::kFloat32;
  Shape shape;
  // Where its elements start in a StreamState.
  int64_t offset = 0;
  // The evidence, as a phrase for users.
  std::string reason;
  // It starts at an infinity, and so may hold one.
  bool starts_infinite = false;
};

struct ModelInfo {
  // What a chunk holds: no state and no pinned inputs.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<StateSpec> state;
  // Floats in a StreamState.
  int64_t state_size = 0;
  // What a stream carries and why, as a sentence for users.
  std::string state_summary;
  // Set when the model has state and a free axis that cannot be cut, so that only the user can say
  // what a chunk is. Names the axis and the setting. A server must not serve such a model.
  std::string unsettled_shape;
  // Hex digest of the weights and of the options that change results. Stable across releases.
  std::string fingerprint;
  // Those that this model had when it carried less, or before its file gained an entry of metadata.
  // Their checkpoints open here, and the state that they lack starts from its initial value.
  std::vector<std::string> former_fingerprints;
  // State that their checkpoints hold under another name: where each element now lies.
  std::map<std::string, std::vector<int64_t>> former_state;
  // The same for all models of one file and precision, whatever their other options.
  std::string weights_fingerprint;
  // The file's own keys and values.
  std::map<std::string, std::string> metadata;
  // The files that hold its external data, relative to its own file's folder.
  std::vector<std::string> external_files;
  // Whether the results depend on a stream's seed. The generator is then one entry of `state`.
  bool draws_random = false;
};

// One fused step of a compiled plan.
struct StepInfo {
  std::string kind;    // "product", "lstm", "map"
  std::string detail;  // "4x387x128 +relu"
  std::string node;    // The node that it came from.
  int64_t multiply_adds = 0;
  // The narrowest among its weights.
  Precision precision = Precision::kFloat32;
  // For one chunk of one stream. Zero unless profiled.
  double microseconds = 0;
};

}  // namespace runnel
