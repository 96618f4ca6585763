#include "tests/support/stream_models.h"

#include "tests/support/onnx_builder.h"

namespace runnel {

std::string SummingModel(const Shape& shape) {
  OnnxBuilder model;
  const std::string x = model.Input("x", shape);
  const std::string sum = model.Node("ReduceSum", {x}, {{"keepdims", 0}});
  const std::string total = model.Node("Add", {model.Input("state_in", {1}), sum});
  model.Output("echo", model.Node("Identity", {x}), shape);
  model.Output("total", model.Node("Identity", {total}), Shape{1});
  model.Output("state_out", total, Shape{1});
  return model.Bytes();
}

std::string BatchedSummingModel() {
  OnnxBuilder model;
  const Shape rows = {kAnySize, 1};
  const std::string total =
      model.Node("Add", {model.Input("state_in", rows, DataType::kFloat32, {"batch"}),
                         model.Input("x", rows, DataType::kFloat32, {"batch"})});
  model.Output("total", model.Node("Identity", {total}), rows);
  model.Output("state_out", total, rows);
  return model.Bytes();
}

std::string GruModel(int64_t hidden, uint32_t seed, int64_t steps) {
  OnnxBuilder model(17, seed);
  const auto outputs = model.NodeWithOutputs(
      2, "GRU",
      {model.Input("x", {steps, 1, 4}), model.Weights({1, 3 * hidden, 4}),
       model.Weights({1, 3 * hidden, hidden}), "", "", model.Input("h", {1, 1, hidden})},
      {{"hidden_size", static_cast<int>(hidden)}});
  model.Output("y", outputs[0], Shape{steps, 1, 1, hidden});
  model.Output("hn", outputs[1], Shape{1, 1, hidden});
  return model.Bytes();
}

std::string WeightedModel(float weight, int64_t width, const std::string& state) {
  OnnxBuilder model;
  const std::string x = model.Input("x", {width});
  const std::string sum = model.Node("ReduceSum", {x}, {{"keepdims", 0}});
  const std::string scaled =
      model.Node("Mul", {sum, model.Constant(MakeTensor({1}, std::vector{weight}))});
  const std::string total = model.Node("Add", {model.Input(state + "_in", {1}), scaled});
  model.Output("echo", model.Node("Identity", {x}), Shape{width});
  model.Output("total", model.Node("Identity", {total}), Shape{1});
  model.Output(state + "_out", total, Shape{1});
  return model.Bytes();
}

}  // namespace runnel
