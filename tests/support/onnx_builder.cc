#include "tests/support/onnx_builder.h"

#include <onnx/onnx_pb.h>

#include <map>
#include <random>

namespace runnel {

struct OnnxBuilder::Shared {
  std::map<std::string, int> opsets;
  std::mt19937 random;
  std::map<std::string, int> counts;

  std::string NewName(const std::string& stem) {
    return stem + "_" + std::to_string(counts[stem]++);
  }
};

struct OnnxBuilder::Protos {
  onnx::GraphProto graph;
};

namespace {

using onnx::AttributeProto;

void Write(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.type));
  proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  proto.set_raw_data(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
}

void Declare(const std::string& name, DataType type, const std::optional<Shape>& shape,
             const OnnxBuilder::Names& symbols, onnx::ValueInfoProto& proto) {
  proto.set_name(name);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type));
  if (!shape) return;
  auto& dims = *tensor.mutable_shape();
  auto symbol = symbols.begin();
  for (const int64_t size : *shape) {
    auto& dim = *dims.add_dim();
    if (size != kAnySize) {
      dim.set_dim_value(size);
    } else if (symbol != symbols.end()) {
      dim.set_dim_param(*symbol++);
    }
  }
}

struct AttributeWriter {
  AttributeProto& proto;

  void operator()(int value) const {
    proto.set_type(AttributeProto::INT);
    proto.set_i(value);
  }
  void operator()(double value) const {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(value));
  }
  void operator()(const std::string& value) const {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(value);
  }
  void operator()(const std::vector<int64_t>& values) const {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<float>& values) const {
    proto.set_type(AttributeProto::FLOATS);
    proto.mutable_floats()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& value : values) proto.add_strings(value);
  }
  void operator()(const Tensor& value) const {
    proto.set_type(AttributeProto::TENSOR);
    Write(value, *proto.mutable_t());
  }
  // The caller, which can see inside a builder, fills the graph.
  void operator()(const OnnxBuilder&) const { proto.set_type(AttributeProto::GRAPH); }
};

Tensor Int64Tensor(Shape shape, const std::vector<int64_t>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {DataType::kInt64, std::move(shape), {bytes.begin(), bytes.end()}};
}

}  // namespace

Tensor MakeTensor(Shape shape, const std::vector<float>& values, DataType type) {
  Tensor tensor{type, std::move(shape), std::vector<std::byte>(values.size() * ByteSize(type))};
  FromFloats(values, type, tensor.bytes.data());
  return tensor;
}

OnnxBuilder::OnnxBuilder(int opset, uint32_t seed)
    : OnnxBuilder(std::make_shared<Shared>(Shared{{{"", opset}}, std::mt19937(seed)})) {}

OnnxBuilder::OnnxBuilder(std::shared_ptr<Shared> shared)
    : shared_(std::move(shared)), protos_(std::make_shared<Protos>()) {
  protos_->graph.set_name(shared_->NewName("graph"));
}

OnnxBuilder OnnxBuilder::Subgraph() const { return OnnxBuilder(shared_); }

std::string OnnxBuilder::Input(const std::string& name, const Shape& shape, DataType type,
                               const Names& symbols) {
  Declare(name, type, shape, symbols, *protos_->graph.add_input());
  return name;
}

void OnnxBuilder::Output(const std::string& name, const std::string& value,
                         const std::optional<Shape>& shape, DataType type) {
  if (name != value) {
    Node("Identity", {value});
    protos_->graph.mutable_node()->rbegin()->set_output(0, name);
  }
  Declare(name, type, shape, {}, *protos_->graph.add_output());
}

std::string OnnxBuilder::Constant(const Tensor& tensor) {
  onnx::TensorProto& proto = *protos_->graph.add_initializer();
  proto.set_name(shared_->NewName("constant"));
  Write(tensor, proto);
  return proto.name();
}

std::string OnnxBuilder::Floats(Shape shape, const std::vector<float>& values) {
  return Constant(MakeTensor(std::move(shape), values));
}

std::string OnnxBuilder::Ints(const std::vector<int64_t>& values) {
  return Constant(Int64Tensor({static_cast<int64_t>(values.size())}, values));
}

std::string OnnxBuilder::Int(int64_t scalar) { return Constant(Int64Tensor({}, {scalar})); }

std::string OnnxBuilder::Weights(const Shape& shape, float bound) {
  std::uniform_real_distribution<float> draw(-bound, bound);
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = draw(shared_->random);
  return Floats(shape, values);
}

std::string OnnxBuilder::Node(const std::string& op, const Names& inputs,
                              const Attributes& attributes) {
  return NodeWithOutputs(1, op, inputs, attributes)[0];
}

OnnxBuilder::Names OnnxBuilder::NodeWithOutputs(int outputs, const std::string& op,
                                                const Names& inputs, const Attributes& attributes) {
  onnx::NodeProto& node = *protos_->graph.add_node();
  const size_t dot = op.rfind('.');
  node.set_op_type(op.substr(dot + 1));
  if (dot != std::string::npos) {
    node.set_domain(op.substr(0, dot));
    shared_->opsets[node.domain()] = 1;
  }
  node.set_name(shared_->NewName(node.op_type()));
  for (const std::string& input : inputs) node.add_input(input);
  for (int i = 0; i < outputs; ++i) node.add_output(node.name() + ":" + std::to_string(i));
  for (const auto& [name, value] : attributes) {
    AttributeProto& proto = *node.add_attribute();
    proto.set_name(name);
    std::visit(AttributeWriter{proto}, value);
    if (const auto* inner = std::get_if<OnnxBuilder>(&value)) {
      *proto.mutable_g() = inner->protos_->graph;
    }
  }
  return {node.output().begin(), node.output().end()};
}

std::string OnnxBuilder::Bytes() const {
  onnx::ModelProto model;
  model.set_ir_version(8);
  for (const auto& [domain, version] : shared_->opsets) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  *model.mutable_graph() = protos_->graph;
  return model.SerializeAsString();
}

}  // namespace runnel
