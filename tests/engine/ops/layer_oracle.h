// GRU, LSTM and RNN written out plainly in float64, sharing no code with the engine.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/model_calls.h"

namespace runnel {

// One node, in ONNX's terms.
struct LayerCase {
  std::string op = "LSTM";
  int64_t steps = 4;
  int64_t batch = 2;
  int64_t width = 3;
  int64_t hidden = 5;
  std::string direction = "forward";
  bool batch_first = false;
  bool linear_before_reset = false;
  bool input_forget = false;
  std::optional<float> clip;
  std::vector<std::string> activations;
  std::vector<float> alphas;
  std::vector<float> betas;
  bool has_bias = false;
  bool has_h = false;
  bool has_c = false;
  bool has_peepholes = false;
  // Empty means no sequence_lens.
  std::vector<float> lengths;
  DataType type = DataType::kFloat32;
  uint32_t seed = 1;

  int64_t directions() const { return direction == "bidirectional" ? 2 : 1; }
  int64_t gates() const { return op == "LSTM" ? 4 : op == "GRU" ? 3 : 1; }
};

// Seeded values for the node's inputs, in ONNX's order. Those left out are unset.
std::vector<std::optional<Tensor>> LayerInputsOf(const LayerCase& layer);

// Y, Y_h and, for an LSTM, Y_c, as float64 rounded to float32.
Tensors OracleOutputs(const LayerCase& layer);

}  // namespace runnel
