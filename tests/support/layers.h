// Layers as exporters write them, for tests of state and streaming. All are kWidth wide.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/onnx_builder.h"

namespace runnel {

inline constexpr int64_t kWidth = 4;

struct LayerNames {
  std::string y;  // [steps,batch,kWidth], of the first direction
  std::string h;  // [directions,batch,kWidth]
  std::string c;
};

struct LayerOptions {
  std::string h;
  std::string c;
  std::string lengths;
  std::string direction = "forward";
};

// A "GRU", "LSTM" or "RNN" node over x [steps,batch,kWidth].
LayerNames AddLayer(OnnxBuilder& onnx, const std::string& op, const std::string& x,
                    const LayerOptions& options = {});

std::string AddDense(OnnxBuilder& onnx, const std::string& x, int64_t from = kWidth,
                     int64_t to = kWidth);

// One unrolled step, on [batch,kWidth]. The LSTM's `y` is its h.
std::string AddUnrolledGru(OnnxBuilder& onnx, const std::string& x, const std::string& h);
LayerNames AddUnrolledLstm(OnnxBuilder& onnx, const std::string& x, const std::string& h,
                           const std::string& c);

// A convolution with three taps along the steps of x [steps,batch,kWidth].
std::string AddTimeConv(OnnxBuilder& onnx, const std::string& x,
                        const OnnxBuilder::Attributes& attributes);

// x [steps,batch,kWidth] through a GRU with no state inputs, as output "y".
OnnxBuilder SequenceGru(int64_t steps = kAnySize);

using Sizes = std::vector<int64_t>;

}  // namespace runnel
