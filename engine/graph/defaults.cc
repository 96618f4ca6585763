#include "engine/graph/defaults.h"

#include <algorithm>

namespace runnel {
namespace {

std::set<ValueId> ReadAsWeights(const Graph& graph) {
  std::set<ValueId> weights;
  ForEachNode(graph.body, [&](const Node& node) {
    const bool is_layer = node.op == "GRU" || node.op == "LSTM" || node.op == "RNN";
    const bool is_product = node.op.starts_with("Conv") || node.op.starts_with("MatMul") ||
                            node.op == "Gemm" || node.op.ends_with("Normalization");
    if (!is_layer && !is_product) return;
    for (size_t i = 1; i < std::min<size_t>(node.inputs.size(), 4); ++i) {
      weights.insert(node.inputs[i]);
    }
  });
  return weights;
}

bool CouldComeBackAs(const Value& value, const Declaration& output) {
  if (!output.shape) return true;
  return std::ranges::equal(*output.shape, value.shape(), [](int64_t declared, int64_t size) {
    return declared == kAnySize || declared == size;
  });
}

}  // namespace

void OpenDefaultedInputs(Graph& graph, const std::set<std::string>& named) {
  const std::set<ValueId> weights = ReadAsWeights(graph);
  for (const auto& [name, id] : graph.defaulted_inputs) {
    std::optional<Value>& value = graph.constants[id];
    const auto could_come_back = [&](const Declaration& output) {
      return CouldComeBackAs(*value, output);
    };
    if (!named.contains(name) &&
        (weights.contains(id) || std::ranges::none_of(graph.outputs, could_come_back))) {
      continue;
    }
    graph.inputs.push_back(
        {.name = name, .type = value->type(), .shape = value->shape(), .default_value = value});
    graph.body.inputs.push_back(id);
    value.reset();
  }
}

}  // namespace runnel
