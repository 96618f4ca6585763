// Writes small ONNX models for tests:
//
//   OnnxBuilder model;
//   const auto x = model.Input("x", {kAnySize, 1, 4});
//   const auto y = model.Node("GRU", {x, model.Weights({1, 24, 4}), model.Weights({1, 24, 8})},
//                             {{"linear_before_reset", 1}});
//   model.Output("y", y);
//   Model::Parse(model.Bytes());
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

// `values` converted to `type`.
Tensor MakeTensor(Shape shape, const std::vector<float>& values,
                  DataType type = DataType::kFloat32);

// Copies share one graph. Values are known by name; "" leaves out an optional input.
class OnnxBuilder {
 public:
  using Attribute = std::variant<int, double, std::string, std::vector<int64_t>, std::vector<float>,
                                 std::vector<std::string>, Tensor, OnnxBuilder>;
  using Attributes = std::vector<std::pair<std::string, Attribute>>;
  using Names = std::vector<std::string>;

  explicit OnnxBuilder(int opset = 17, uint32_t seed = 1);
  // An empty graph for an attribute of If, Loop or Scan. It may read this one's values.
  OnnxBuilder Subgraph() const;

  // Axes of kAnySize take their symbolic names from `symbols` in turn, and then have none.
  std::string Input(const std::string& name, const Shape& shape, DataType type = DataType::kFloat32,
                    const Names& symbols = {});
  // Without `shape`, the output declares none.
  void Output(const std::string& name, const std::string& value,
              const std::optional<Shape>& shape = std::nullopt, DataType type = DataType::kFloat32);

  // Initializers.
  std::string Constant(const Tensor& tensor);
  std::string Floats(Shape shape, const std::vector<float>& values);
  std::string Ints(const std::vector<int64_t>& values);
  std::string Int(int64_t scalar);
  // Seeded, and uniform in [-bound, bound].
  std::string Weights(const Shape& shape, float bound = 0.5F);

  // A domain goes in front of `op`: "com.microsoft.DynamicQuantizeLSTM". The first Relu in a model
  // is named "Relu_0", the second "Relu_1".
  std::string Node(const std::string& op, const Names& inputs, const Attributes& attributes = {});
  Names NodeWithOutputs(int outputs, const std::string& op, const Names& inputs,
                        const Attributes& attributes = {});

  std::string Bytes() const;

 private:
  struct Shared;
  struct Protos;
  explicit OnnxBuilder(std::shared_ptr<Shared> shared);

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<Protos> protos_;
};

}  // namespace runnel
