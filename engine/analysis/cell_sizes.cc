#include "engine/analysis/cell_sizes.h"

#include <set>

#include "engine/graph/attributes.h"

namespace runnel {
namespace {

using Ints = std::vector<int64_t>;

enum CellInput { kX = 0, kW = 1, kR = 2, kInitialH = 5, kInitialC = 6 };
constexpr size_t kSliceAxes = 3;

const Value* ConstantInput(const Graph& graph, const Node& node, size_t index) {
  if (index >= node.inputs.size() || node.inputs[index] == kNoValue) return nullptr;
  const std::optional<Value>& constant = graph.constants[node.inputs[index]];
  return constant ? &*constant : nullptr;
}

bool CutsFirstAxis(const Graph& graph, const Node& node) {
  if (node.op == "Split") return AttributeOr<int64_t>(node, "axis", 0) == 0;
  if (node.op != "Slice") return false;
  const Value* axes = ConstantInput(graph, node, kSliceAxes);
  const bool is_input = axes != nullptr && !IsFloat(axes->type());
  return (is_input ? axes->ints() : AttributeOr(node, "axes", Ints())) == Ints{0};
}

bool SwapsTimeAndBatch(const Node& node) {
  return node.op == "Transpose" && AttributeOr(node, "perm", Ints()) == Ints{1, 0, 2};
}

}  // namespace

Shape SizesFromCells(const Graph& graph, ValueId input) {
  Shape sizes(3, kAnySize);
  std::set<ValueId> sequences = {input};
  std::set<ValueId> slices;
  int64_t layers = 0;
  for (const Node& node : graph.body.nodes) {
    const auto reads = [&](size_t index) {
      return index < node.inputs.size() ? node.inputs[index] : kNoValue;
    };
    if (reads(0) == input) {
      if (CutsFirstAxis(graph, node)) slices.insert(node.outputs.begin(), node.outputs.end());
      if (SwapsTimeAndBatch(node)) sequences.insert(node.outputs.begin(), node.outputs.end());
    }
    if (node.op != "GRU" && node.op != "LSTM" && node.op != "RNN") continue;
    const Value* w = ConstantInput(graph, node, kW);
    const Value* r = ConstantInput(graph, node, kR);
    if (w == nullptr || r == nullptr || w->rank() != 3 || r->rank() != 3) continue;
    if (sequences.contains(reads(kX))) sizes[2] = w->shape()[2];
    for (const ValueId state : {reads(kInitialH), reads(kInitialC)}) {
      if (state == kNoValue || (state != input && slices.erase(state) == 0)) continue;
      sizes[2] = r->shape()[2];
      if (AttributeOr<int64_t>(node, "layout", 0) != 0) continue;
      if (state != input) layers += r->shape()[0];
      sizes[0] = state == input ? r->shape()[0] : layers;
    }
  }
  // Something else reads part of the state, so the layers do not add up to all of it.
  if (layers > 0 && !slices.empty()) sizes[0] = kAnySize;
  return sizes;
}

}  // namespace runnel
