#include "engine/ops/lower.h"

#include <algorithm>

#include "engine/graph/limits.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

std::vector<ValueId> FindOutputs(const Graph& graph, const std::vector<std::string>& names) {
  std::map<std::string_view, ValueId> all;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    all[graph.outputs[i].name] = graph.body.outputs[i];
  }
  std::vector<ValueId> ids;
  for (const std::string& name : names) {
    const auto output = all.find(name);
    if (output == all.end()) Refuse("the model has no output '", name, "'");
    ids.push_back(output->second);
  }
  return ids;
}

void BindInputs(const Graph& graph, const Bindings& bindings, Walk& walk) {
  Builder& builder = walk.builder();
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Declaration& input = graph.inputs[i];
    const auto entry = bindings.inputs.find(input.name);
    if (entry == bindings.inputs.end()) continue;
    const auto& [shape, value, may_decide] = entry->second;
    CheckShape(value ? value->shape() : shape);
    walk.Set(graph.body.inputs[i],
             Expr(builder,
                  value ? *value : builder.AddInput(input.name, input.type, shape, may_decide)));
  }
}

void ComputeNamingTheNode(Walk& walk, const Body& body, const std::vector<ValueId>& outputs) {
  const auto describe = [&](const ModelError& error) {
    const Node& node = *walk.current();
    return absl::StrCat("node '", node.name, "' (", node.op, "): ", error.what());
  };
  try {
    walk.Compute(body, outputs);
  } catch (const LimitError& error) {
    throw LimitError(describe(error));
  } catch (const ModelError& error) {
    throw NodeError(describe(error), walk.work());
  }
}

}  // namespace

Program Lower(const Graph& graph, const Bindings& bindings) {
  Builder builder(bindings.memory_bytes, bindings.carried);
  Walk walk(graph, builder, bindings.purpose, bindings.most_trips);
  BindInputs(graph, bindings, walk);
  const std::vector<ValueId> outputs = FindOutputs(graph, bindings.outputs);
  ComputeNamingTheNode(walk, graph.body, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Item item = walk.Get(outputs[i]);
    if (const auto* ragged = std::get_if<Ragged>(&item); ragged && !ragged->is_sequence) {
      builder.AddOutput(bindings.outputs[i], ragged->padded, ragged->axis, ragged->length);
    } else {
      builder.AddOutput(bindings.outputs[i], AsTensor(item));
    }
  }
  walk.random().Finish();
  return std::move(builder).Finish();
}

std::set<std::string> InputsUsedBy(const Graph& graph, const std::vector<std::string>& outputs) {
  return InputsBehind(graph, FindOutputs(graph, outputs));
}

std::set<std::string> InputsBehind(const Graph& graph, const std::vector<ValueId>& values) {
  std::set<ValueId> read(values.begin(), values.end());
  for (const Node* node : NodesFor(graph.body, values)) {
    read.insert(node->inputs.begin(), node->inputs.end());
    read.insert(node->captures.begin(), node->captures.end());
  }
  std::set<std::string> names;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (read.contains(graph.body.inputs[i])) names.insert(graph.inputs[i].name);
  }
  return names;
}

}  // namespace runnel
