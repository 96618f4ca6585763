#include "engine/graph/graph.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace runnel {

std::vector<const Node*> NodesFor(const Body& body, std::span<const ValueId> values) {
  absl::flat_hash_set<ValueId> needed(values.begin(), values.end());
  const auto is_needed = [&](ValueId id) { return id != kNoValue && needed.contains(id); };
  std::vector<const Node*> nodes;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    needed.insert(node->captures.begin(), node->captures.end());
    nodes.push_back(&*node);
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

std::vector<Body*> Subgraphs(const Node& node) {
  std::vector<Body*> bodies;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<Body>>(&attribute)) {
      bodies.push_back(body->get());
    }
  }
  return bodies;
}

void ForEachNode(const Body& body, const std::function<void(const Node&)>& visit) {
  for (const Node& node : body.nodes) {
    visit(node);
    for (const Body* inner : Subgraphs(node)) ForEachNode(*inner, visit);
  }
}

}  // namespace runnel
