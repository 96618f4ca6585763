#include "engine/graph/counts.h"

#include <absl/strings/str_cat.h>

#include <map>
#include <utility>

#include "engine/graph/attributes.h"

namespace runnel {
namespace {

using Attributes = decltype(Node::attributes);
using Ints = std::vector<int64_t>;

// The last in which axes, starts and ends are attributes.
constexpr int kOpset = 9;

// The result of a NonZero, [rank, count], or its transpose.
struct Positions {
  ValueId source;
  bool transposed = false;
};

// Appends the nodes that take the place of `shape`.
void AddCount(const Node& shape, Positions positions, Graph& graph, std::vector<Node>& nodes) {
  const auto add = [&](const char* op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const auto output = static_cast<ValueId>(graph.constants.size());
    graph.constants.emplace_back();
    nodes.push_back({.name = absl::StrCat(shape.name, "/count", output),
                     .op = op,
                     .opset = kOpset,
                     .inputs = std::move(inputs),
                     .outputs = {output},
                     .attributes = std::move(attributes)});
    return output;
  };
  const auto cast = [&](ValueId value, DataType type) {
    return add("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
  };
  const auto as_vector = [&](ValueId value) {
    return add("Unsqueeze", {value}, {{"axes", Ints{0}}});
  };
  const ValueId ones = cast(cast(positions.source, DataType::kBool), DataType::kInt64);
  const ValueId count = as_vector(add("ReduceSum", {ones}, {{"keepdims", int64_t{0}}}));
  const ValueId rank = as_vector(add("Size", {add("Shape", {positions.source})}));
  const ValueId sizes =
      add("Concat", positions.transposed ? std::vector{count, rank} : std::vector{rank, count},
          {{"axis", int64_t{0}}});
  add("Slice", {sizes},
      {{"starts", Ints{AttributeOr<int64_t>(shape, "start", 0)}},
       {"ends", Ints{AttributeOr<int64_t>(shape, "end", 2)}}});
  nodes.back().outputs = shape.outputs;
}

void Rewrite(Body& body, Graph& graph) {
  std::map<ValueId, Positions> known;
  for (Node& node : std::exchange(body.nodes, {})) {
    for (Body* inner : Subgraphs(node)) Rewrite(*inner, graph);
    if (node.inputs.size() == 1 && node.outputs.size() == 1 && node.outputs[0] != kNoValue) {
      const auto read = known.find(node.inputs[0]);
      if (node.op == "NonZero") {
        known[node.outputs[0]] = {node.inputs[0]};
      } else if (read != known.end() && node.op == "Shape") {
        AddCount(node, read->second, graph, body.nodes);
        continue;
      } else if (read != known.end() && node.op == "Transpose" &&
                 AttributeOr(node, "perm", Ints{1, 0}) == Ints{1, 0}) {
        known[node.outputs[0]] = {read->second.source, !read->second.transposed};
      }
    }
    body.nodes.push_back(std::move(node));
  }
}

}  // namespace

void CountNonZeros(Graph& graph) { Rewrite(graph.body, graph); }

}  // namespace runnel
