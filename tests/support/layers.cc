#include "tests/support/layers.h"

namespace runnel {
namespace {

std::string AddGate(OnnxBuilder& onnx, const char* function, const std::string& x,
                    const std::string& h) {
  return onnx.Node(function, {onnx.Node("Add", {AddDense(onnx, x), AddDense(onnx, h)})});
}

}  // namespace

LayerNames AddLayer(OnnxBuilder& onnx, const std::string& op, const std::string& x,
                    const LayerOptions& options) {
  const bool is_lstm = op == "LSTM";
  const int64_t sums = kWidth * (is_lstm ? 4 : op == "GRU" ? 3 : 1);
  const int64_t directions = options.direction == "bidirectional" ? 2 : 1;
  OnnxBuilder::Names inputs = {x,
                               onnx.Weights({directions, sums, kWidth}),
                               onnx.Weights({directions, sums, kWidth}),
                               onnx.Weights({directions, 2 * sums}),
                               options.lengths,
                               options.h};
  if (is_lstm) inputs.push_back(options.c);
  const OnnxBuilder::Names outputs =
      onnx.NodeWithOutputs(is_lstm ? 3 : 2, op, inputs, {{"direction", options.direction}});
  return {onnx.Node("ReduceSum", {outputs[0], onnx.Ints({1})}, {{"keepdims", 0}}), outputs[1],
          outputs.back()};
}

std::string AddDense(OnnxBuilder& onnx, const std::string& x, int64_t from, int64_t to) {
  return onnx.Node("Add", {onnx.Node("MatMul", {x, onnx.Weights({from, to})}), onnx.Weights({to})});
}

std::string AddUnrolledGru(OnnxBuilder& onnx, const std::string& x, const std::string& h) {
  const std::string reset = onnx.Node("Mul", {AddGate(onnx, "Sigmoid", x, h), h});
  const std::string candidate = AddGate(onnx, "Tanh", x, reset);
  const std::string kept =
      onnx.Node("Mul", {AddGate(onnx, "Sigmoid", x, h), onnx.Node("Sub", {h, candidate})});
  return onnx.Node("Add", {candidate, kept});
}

LayerNames AddUnrolledLstm(OnnxBuilder& onnx, const std::string& x, const std::string& h,
                           const std::string& c) {
  const std::string kept = onnx.Node("Mul", {AddGate(onnx, "Sigmoid", x, h), c});
  const std::string added =
      onnx.Node("Mul", {AddGate(onnx, "Sigmoid", x, h), AddGate(onnx, "Tanh", x, h)});
  const std::string new_c = onnx.Node("Add", {kept, added});
  const std::string new_h =
      onnx.Node("Mul", {AddGate(onnx, "Sigmoid", x, h), onnx.Node("Tanh", {new_c})});
  return {new_h, new_h, new_c};
}

std::string AddTimeConv(OnnxBuilder& onnx, const std::string& x,
                        const OnnxBuilder::Attributes& attributes) {
  const std::string channels_first = onnx.Node("Transpose", {x}, {{"perm", Sizes{1, 2, 0}}});
  const std::string y =
      onnx.Node("Conv", {channels_first, onnx.Weights({kWidth, kWidth, 3}), onnx.Weights({kWidth})},
                attributes);
  return onnx.Node("Transpose", {y}, {{"perm", Sizes{2, 0, 1}}});
}

OnnxBuilder SequenceGru(int64_t steps) {
  OnnxBuilder onnx;
  onnx.Output("y", AddLayer(onnx, "GRU", onnx.Input("x", {steps, kAnySize, kWidth})).y);
  return onnx;
}

}  // namespace runnel
