// One direction of a GRU, LSTM or RNN.
#pragma once

#include <optional>

#include "engine/program/builder.h"

namespace runnel {

// With G gates in ONNX's order. Any of them may be a stream's data.
struct LayerInputs {
  Value x;                         // [steps,batch,width]
  Value w;                         // [G*hidden,width]
  Value r;                         // [G*hidden,hidden]
  std::optional<Value> bias;       // [2*G*hidden]
  std::optional<Value> peepholes;  // [3*hidden]
  std::optional<Value> h;          // [batch,hidden]
  std::optional<Value> c;          // [batch,hidden]
  std::optional<Value> lengths;    // [batch]
  std::optional<Value> x_step;     // [], if x was quantised to bytes
};

struct LayerOutputs {
  Value y;  // [steps,batch,hidden]
  Value h;  // [batch,hidden]
  Value c;  // [batch,hidden], for an LSTM
};

// Checks shapes and lengths, and records h and c as sites. Steps past a row's length are zero in y.
// A row of length 0 ends with zero state, as does every row when there are no steps.
LayerOutputs Recur(Builder& builder, const Cell& cell, bool reverse, const LayerInputs& inputs);

}  // namespace runnel
