// A model as Runnel sees it: sorted nodes over numbered values, with functions inlined. Immutable
// once imported, so any number of threads may lower it at once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/values/value.h"
#include "engine/values/weight_pool.h"

namespace runnel {

// Unique across a graph and all of its subgraphs.
using ValueId = int32_t;
// An optional input or output that a node leaves out.
inline constexpr ValueId kNoValue = -1;

struct Body;

using Attribute = std::variant<int64_t, float, std::string, Value, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, std::shared_ptr<Body>>;

struct Node {
  // Unique across subgraphs, and the same at every load of one file.
  std::string name;
  // "Conv"; outside ONNX's own domain, "com.microsoft.DynamicQuantizeLSTM".
  std::string op;
  // The version of its domain that the file imports.
  int opset = 0;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The outer values that its subgraphs read.
  std::vector<ValueId> captures;
  std::map<std::string, Attribute, std::less<>> attributes;
};

// The main graph or a subgraph. A node follows all those that it reads from.
struct Body {
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Node> nodes;
};

// What the file says of an input or output. Only an input's type is sure to be true.
struct Declaration {
  std::string name;
  DataType type = DataType::kFloat32;
  // kAnySize for each size that is symbolic, negative or missing. Unset if the rank is missing too.
  std::optional<Shape> shape;
  // For each axis, its symbolic name or "".
  std::vector<std::string> symbols;
  // For an input that also has an initializer.
  std::optional<Value> default_value;
};

// What wrote the file. Where frameworks round an index differently, the model's own is followed.
enum class Exporter : uint8_t { kOther, kPyTorch, kTensorFlow };

struct Graph {
  // In the file's order, as are body.inputs and body.outputs. An output that the file names twice
  // comes once. Inputs that have an initializer come last, and only those that were opened.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  // All that the file lists as inputs and gives an initializer. See defaults.h.
  std::map<std::string, ValueId> defaulted_inputs;
  Body body;
  // For each ValueId: set for an initializer, and for what follows from initializers alone.
  std::vector<std::optional<Value>> constants;
  // The large ones among them, which are read from the model's files until the pool leaves those.
  std::shared_ptr<WeightPool> pool;
  // XXH3-128, in hex, of the file and then of its tensors' external data. Stable across releases.
  std::string digest;
  // What `digest` was before the file's last entry of metadata was added. Empty if it has none.
  std::string former_digest;
  std::map<std::string, std::string> metadata;
  // Relative to the file's folder.
  std::vector<std::string> external_files;
  Exporter exporter = Exporter::kOther;
};

// The nodes of `body` that `values` depend on, in order.
std::vector<const Node*> NodesFor(const Body& body, std::span<const ValueId> values);

std::vector<Body*> Subgraphs(const Node& node);

// Visits every node, each before those in its subgraphs.
void ForEachNode(const Body& body, const std::function<void(const Node&)>& visit);

}  // namespace runnel
