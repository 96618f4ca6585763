#include "engine/onnx/convert.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/error.h"
#include "engine/graph/limits.h"
#include "engine/onnx/functions.h"

namespace runnel {
namespace {

using google::protobuf::RepeatedPtrField;
using onnx::AttributeProto;
using Opsets = std::map<std::string, int>;

struct Scope;

// An attribute passed to a function, and the scope in which it was written.
struct Argument {
  const AttributeProto* attribute;
  const Scope* scope;
};

// What the main graph, or one call of a function, shares with its subgraphs.
struct Frame {
  Opsets opsets;
  std::string prefix;
  std::map<std::string, Argument> arguments;
};

struct Scope {
  const Frame& frame;
  const Scope* outer = nullptr;
  std::unordered_map<std::string, ValueId> ids;

  ValueId Find(const std::string& name, const std::string& reader) const {
    if (name.empty()) return kNoValue;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto id = scope->ids.find(name); id != scope->ids.end()) return id->second;
    }
    Refuse(reader, " reads '", name, "', which nothing in the graph computes");
  }

  // Follows a reference to the function's caller. Unset if the caller passed nothing.
  std::optional<Argument> Resolve(const AttributeProto& attribute) const {
    if (attribute.ref_attr_name().empty()) return Argument{&attribute, this};
    const auto argument = frame.arguments.find(attribute.ref_attr_name());
    if (argument == frame.arguments.end()) return std::nullopt;
    return argument->second;
  }
};

std::string Domain(const std::string& name) { return name == "ai.onnx" ? "" : name; }

Opsets ReadOpsets(const RepeatedPtrField<onnx::OperatorSetIdProto>& imports, Opsets opsets = {}) {
  for (const onnx::OperatorSetIdProto& opset : imports) {
    const std::string domain = Domain(opset.domain());
    if (domain.empty() && (opset.version() < 1 || opset.version() > kNewestOpset)) {
      Refuse("the file has opset ", opset.version(), "; export it with one from 7 to ",
             kNewestOpset);
    }
    opsets[domain] = static_cast<int>(opset.version());
  }
  return opsets;
}

Declaration ReadDeclaration(const onnx::ValueInfoProto& proto, bool is_input) {
  Declaration declaration{proto.name()};
  const bool untyped = proto.type().value_case() == onnx::TypeProto::VALUE_NOT_SET;
  if (untyped && !is_input) return declaration;
  if (!proto.type().has_tensor_type()) Refuse("only tensors can enter or leave a model");
  const onnx::TypeProto::Tensor& tensor = proto.type().tensor_type();
  if (is_input || tensor.elem_type() != 0) declaration.type = TypeFromCode(tensor.elem_type());
  if (!tensor.has_shape()) return declaration;
  Shape& shape = declaration.shape.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : kAnySize);
    declaration.symbols.push_back(dim.dim_param());
  }
  Shape least = shape;
  std::replace(least.begin(), least.end(), kAnySize, int64_t{1});
  CheckShape(least);
  return declaration;
}

class Converter {
 public:
  Converter(const onnx::ModelProto& model, TensorReader& reader, std::vector<std::string>& problems)
      : model_(model), functions_(model), reader_(reader), problems_(problems) {}

  Graph Convert() && {
    const Frame frame{ReadOpsets(model_.opset_import())};
    graph_.body = ConvertGraph(model_.graph(), frame, nullptr);
    return std::move(graph_);
  }

 private:
  // Notes a failure of `read` as a problem, and goes on.
  void Try(const std::string& subject, const std::function<void()>& read) {
    try {
      read();
    } catch (const LimitError& error) {
      throw LimitError(absl::StrCat(subject, ": ", error.what()));
    } catch (const ModelError& error) {
      problems_.push_back(absl::StrCat(subject, ": ", error.what()));
    }
  }

  ValueId Define(const std::string& name, Scope& scope) {
    const auto id = static_cast<ValueId>(graph_.constants.size());
    if (!scope.ids.emplace(name, id).second) Refuse("the graph defines '", name, "' twice");
    reader_.Spend(1, sizeof(std::optional<Value>) + name.size());
    graph_.constants.emplace_back();
    return id;
  }

  template <class Proto>
  void AddInitializer(const std::string& name, const Proto& tensor, Scope& scope) {
    scope.ids.erase(name);  // Of two with one name, the later holds.
    const ValueId id = Define(name, scope);
    Try(absl::StrCat("tensor '", name, "'"), [&] { graph_.constants[id] = reader_.Read(tensor); });
  }

  void Declare(const onnx::ValueInfoProto& proto, bool is_input) {
    Try(absl::StrCat(is_input ? "input '" : "output '", proto.name(), "'"), [&] {
      (is_input ? graph_.inputs : graph_.outputs).push_back(ReadDeclaration(proto, is_input));
    });
  }

  Body ConvertGraph(const onnx::GraphProto& proto, const Frame& frame, const Scope* outer) {
    const bool is_main = outer == nullptr;
    Scope scope{frame, outer};
    for (const auto& tensor : proto.initializer()) AddInitializer(tensor.name(), tensor, scope);
    for (const auto& tensor : proto.sparse_initializer()) {
      AddInitializer(tensor.values().name(), tensor, scope);
    }
    Body body;
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (const auto known = scope.ids.find(input.name()); known != scope.ids.end()) {
        if (is_main && graph_.constants[known->second]) graph_.defaulted_inputs.insert(*known);
        continue;
      }
      body.inputs.push_back(Define(input.name(), scope));
      if (is_main) Declare(input, true);
    }
    ConvertNodes(proto.node(), scope, body);
    std::set<std::string> seen;
    for (const onnx::ValueInfoProto& output : proto.output()) {
      if (output.name().empty()) Refuse("an output of the graph has no name");
      if (is_main && !seen.insert(output.name()).second) continue;
      body.outputs.push_back(scope.Find(output.name(), "an output"));
      if (is_main) Declare(output, false);
    }
    return body;
  }

  void ConvertNodes(const RepeatedPtrField<onnx::NodeProto>& nodes, Scope& scope, Body& body) {
    if (++depth_ > kMaxNesting) {
      throw LimitError(absl::StrCat("subgraphs and functions nest more than ", kMaxNesting,
                                    " deep, or a function calls itself"));
    }
    for (const onnx::NodeProto& proto : nodes) {
      for (const std::string& name : proto.output()) {
        if (!name.empty()) Define(name, scope);
      }
    }
    for (const onnx::NodeProto& proto : nodes) {
      Node node = ConvertEdges(proto, scope);
      if (const Function* function = functions_.CalledBy(proto)) {
        Inline(*function, proto, node, scope, body);
      } else {
        ConvertOperator(proto, scope, node);
        body.nodes.push_back(std::move(node));
      }
    }
    --depth_;
  }

  std::string UniqueName(const std::string& wanted) {
    reader_.Spend(1, sizeof(Node) + 2 * wanted.size());
    std::string name = wanted;
    while (!name_counts_.emplace(name, 1).second) {
      name = absl::StrCat(wanted, "#", ++name_counts_[wanted]);
    }
    return name;
  }

  Node ConvertEdges(const onnx::NodeProto& proto, const Scope& scope) {
    Node node{UniqueName(scope.frame.prefix + NodeName(proto))};
    const std::string reader = absl::StrCat("node '", node.name, "'");
    for (const std::string& input : proto.input()) node.inputs.push_back(scope.Find(input, reader));
    for (const std::string& output : proto.output()) {
      node.outputs.push_back(scope.Find(output, reader));
    }
    while (!node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
    return node;
  }

  void ConvertOperator(const onnx::NodeProto& proto, const Scope& scope, Node& node) {
    const std::string domain = Domain(proto.domain());
    node.op = domain.empty() ? proto.op_type() : absl::StrCat(domain, ".", proto.op_type());
    const auto opset = scope.frame.opsets.find(domain);
    if (opset != scope.frame.opsets.end()) {
      node.opset = opset->second;
    } else if (domain.empty()) {
      Refuse("the file names no opset, so node '", node.name, "' has no meaning");
    }
    for (const AttributeProto& attribute : proto.attribute()) {
      const std::optional<Argument> source = scope.Resolve(attribute);
      if (!source) continue;
      const AttributeProto& value = *source->attribute;
      if (value.type() == AttributeProto::GRAPH) {
        node.attributes[attribute.name()] =
            std::make_shared<Body>(ConvertGraph(value.g(), source->scope->frame, source->scope));
        continue;
      }
      Try(absl::StrCat("attribute '", attribute.name(), "' of node '", node.name, "'"),
          [&] { node.attributes[attribute.name()] = ConvertAttribute(value); });
    }
  }

  Attribute ConvertAttribute(const AttributeProto& proto) {
    reader_.Spend(proto.s().size() + proto.ints_size() + proto.floats_size(), sizeof(int64_t));
    switch (proto.type()) {
      case AttributeProto::INT:
        return int64_t{proto.i()};
      case AttributeProto::FLOAT:
        return proto.f();
      case AttributeProto::STRING:
        return proto.s();
      case AttributeProto::TENSOR:
        return reader_.Read(proto.t());
      case AttributeProto::SPARSE_TENSOR:
        return reader_.Read(proto.sparse_tensor());
      case AttributeProto::INTS:
        return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS:
        reader_.Spend(proto.ByteSizeLong(), sizeof(std::string));
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      default:
        Refuse("its kind is not supported");
    }
  }

  void Inline(const Function& function, const onnx::NodeProto& proto, const Node& call,
              const Scope& caller, Body& body) {
    const onnx::FunctionProto& callee = *function.proto;
    if (std::ssize(call.inputs) > callee.input_size() ||
        std::ssize(call.outputs) > callee.output_size()) {
      Refuse("node '", call.name, "' has more inputs or outputs than function ", callee.name());
    }
    reader_.Spend(callee.ByteSizeLong(), 1);
    if (std::ssize(name_counts_) > kMaxInlinedNodes) {
      throw LimitError(absl::StrCat("with its functions inlined the model has more than ",
                                    kMaxInlinedNodes, " nodes"));
    }
    Frame frame{ReadOpsets(callee.opset_import(), caller.frame.opsets), call.name + "/"};
    Scope scope{frame};
    for (const AttributeProto& value : function.defaults) {
      frame.arguments[value.name()] = {&value, &scope};
    }
    for (const AttributeProto& value : proto.attribute()) {
      if (const auto source = caller.Resolve(value)) frame.arguments[value.name()] = *source;
    }
    for (int i = 0; i < callee.input_size(); ++i) {
      scope.ids[callee.input(i)] = i < std::ssize(call.inputs) ? call.inputs[i] : kNoValue;
    }
    ConvertNodes(callee.node(), scope, body);
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      if (call.outputs[i] == kNoValue) continue;
      const ValueId result = scope.Find(callee.output(i), "function " + callee.name());
      if (result == kNoValue) Refuse("node '", call.name, "' returns an input that it lacks");
      body.nodes.push_back({.name = UniqueName(frame.prefix + callee.output(i)),
                            .op = "Identity",
                            .opset = kNewestOpset,
                            .inputs = {result},
                            .outputs = {call.outputs[i]}});
    }
  }

  const onnx::ModelProto& model_;
  const Functions functions_;
  TensorReader& reader_;
  std::vector<std::string>& problems_;
  Graph graph_;
  std::unordered_map<std::string, int> name_counts_;
  int depth_ = 0;
};

}  // namespace

std::string NodeName(const onnx::NodeProto& node) {
  // A node with no name is best known by what it computes.
  const bool by_output = node.name().empty() && node.output_size() > 0;
  const std::string& name = by_output ? node.output(0) : node.name();
  return name.empty() ? node.op_type() : name;
}

Graph ConvertModel(const onnx::ModelProto& model, TensorReader& reader,
                   std::vector<std::string>& problems) {
  return Converter(model, reader, problems).Convert();
}

}  // namespace runnel
