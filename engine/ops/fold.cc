#include "engine/ops/fold.h"

#include <algorithm>
#include <numeric>

#include "engine/graph/baked_cells.h"
#include "engine/ops/history.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

// The node's outputs, if it reads only constants and they all come out constant.
std::optional<std::vector<std::pair<ValueId, Value>>> Evaluate(const Node& node, Walk& walk) {
  const auto is_known = [&](ValueId id) { return id == kNoValue || walk.IsWeight(id); };
  // Most marks turn out to be on a plain constant, and what reads that should fold.
  if (node.op == kStateStart && std::ranges::all_of(node.inputs, is_known) &&
      StartsState(Op(walk, node))) {
    return std::nullopt;
  }
  if (!Subgraphs(node).empty() || !std::all_of(node.inputs.begin(), node.inputs.end(), is_known)) {
    return std::nullopt;
  }
  std::vector<std::pair<ValueId, Value>> results;
  try {
    walk.ComputeAll(node);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      results.emplace_back(id, AsTensor(walk.Get(id)));
      if (!results.back().second.IsConstant()) return std::nullopt;
    }
  } catch (const ModelError&) {
    return std::nullopt;
  }
  return results;
}

void Fold(Body& body, Graph& graph, Walk& walk) {
  std::vector<bool> folded;
  for (const Node& node : body.nodes) {
    for (Body* inner : Subgraphs(node)) Fold(*inner, graph, walk);
    auto results = Evaluate(node, walk);
    folded.push_back(results.has_value());
    if (!results) continue;
    for (auto& [id, value] : *results) graph.constants[id] = std::move(value);
  }
  // The walk knows nodes by address, so none moves until all have been seen.
  std::vector<Node> kept;
  for (size_t i = 0; i < folded.size(); ++i) {
    if (!folded[i]) kept.push_back(std::move(body.nodes[i]));
  }
  body.nodes = std::move(kept);
}

// `sources` says what each value is a copy of.
void BypassIdentities(Body& body, std::vector<ValueId>& sources) {
  const auto redirect = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) id = id == kNoValue ? id : sources[id];
  };
  const auto is_copy = [](const Node& node) {
    return node.op == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1 &&
           node.outputs[0] != kNoValue;
  };
  for (Node& node : body.nodes) {
    redirect(node.inputs);
    redirect(node.captures);
    for (Body* inner : Subgraphs(node)) BypassIdentities(*inner, sources);
    if (is_copy(node)) sources[node.outputs[0]] = node.inputs[0];
  }
  std::erase_if(body.nodes, is_copy);
  redirect(body.outputs);
}

void MarkRead(const Body& body, std::vector<bool>& read) {
  for (const ValueId id : body.outputs) {
    if (id != kNoValue) read[id] = true;
  }
  for (const Node& node : body.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) read[id] = true;
    }
    for (const Body* inner : Subgraphs(node)) MarkRead(*inner, read);
  }
}

}  // namespace

void FoldConstants(Graph& graph, int64_t memory_bytes) {
  std::vector<ValueId> sources(graph.constants.size());
  std::iota(sources.begin(), sources.end(), 0);
  BypassIdentities(graph.body, sources);
  Builder builder(memory_bytes);
  Walk walk(graph, builder);
  Fold(graph.body, graph, walk);
  std::vector<bool> read(graph.constants.size());
  MarkRead(graph.body, read);
  for (size_t id = 0; id < read.size(); ++id) {
    std::optional<Value>& constant = graph.constants[id];
    if (!read[id]) constant.reset();
    if (constant) constant = graph.pool->Add(*constant);
  }
}

}  // namespace runnel
