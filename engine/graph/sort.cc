#include "engine/graph/sort.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <queue>
#include <set>

#include "engine/error.h"

namespace runnel {
namespace {

// Adds the values that `body` reads and does not compute.
void AddFreeValues(const Body& body, std::set<ValueId>& free) {
  std::set<ValueId> read(body.outputs.begin(), body.outputs.end());
  for (const Node& node : body.nodes) {
    read.insert(node.inputs.begin(), node.inputs.end());
    read.insert(node.captures.begin(), node.captures.end());
  }
  for (const Node& node : body.nodes) {
    for (const ValueId id : node.outputs) read.erase(id);
  }
  for (const ValueId id : body.inputs) read.erase(id);
  read.erase(kNoValue);
  free.merge(read);
}

void SortSubgraphs(Node& node) {
  std::set<ValueId> captures;
  for (Body* inner : Subgraphs(node)) {
    SortNodes(*inner);
    AddFreeValues(*inner, captures);
  }
  node.captures.assign(captures.begin(), captures.end());
}

// For each node, the nodes that read from it, once for each value read.
std::vector<std::vector<int>> Readers(const std::vector<Node>& nodes) {
  absl::flat_hash_map<ValueId, int> writers;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const ValueId id : nodes[i].outputs) writers[id] = i;
  }
  writers.erase(kNoValue);
  std::vector<std::vector<int>> readers(nodes.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const auto* ids : {&nodes[i].inputs, &nodes[i].captures}) {
      for (const ValueId id : *ids) {
        const auto writer = writers.find(id);
        if (writer != writers.end()) readers[writer->second].push_back(i);
      }
    }
  }
  return readers;
}

}  // namespace

void SortNodes(Body& body) {
  for (Node& node : body.nodes) SortSubgraphs(node);
  const std::vector<std::vector<int>> readers = Readers(body.nodes);
  std::vector<int> waits(body.nodes.size());
  for (const std::vector<int>& list : readers) {
    for (const int reader : list) ++waits[reader];
  }
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < std::ssize(waits); ++i) {
    if (waits[i] == 0) ready.push(i);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.push_back(std::move(body.nodes[next]));
    for (const int reader : readers[next]) {
      if (--waits[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::find_if(waits.begin(), waits.end(), [](int n) { return n > 0; });
  if (stuck != waits.end()) {
    Refuse("node '", body.nodes[stuck - waits.begin()].name, "' depends on a cycle in the graph");
  }
  body.nodes = std::move(sorted);
}

}  // namespace runnel
