#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

#include "engine/ops/table.h"

namespace runnel {
namespace {

constexpr size_t kMaxNodesNamed = 8;

bool Reads(const Operator& op, const std::string& attribute) {
  return attribute.find(' ') == std::string::npos && !attribute.empty() &&
         (" " + std::string(op.attributes) + " ").find(" " + attribute + " ") != std::string::npos;
}

std::string NameNodes(std::span<const std::string> nodes) {
  const size_t named = std::min(nodes.size(), kMaxNodesNamed);
  return absl::StrCat(
      nodes.size() == 1 ? "node '" : "nodes '",
      absl::StrJoin(nodes.begin(), nodes.begin() + named, "', '"), "'",
      named < nodes.size() ? absl::StrCat(" and ", nodes.size() - named, " more") : "");
}

}  // namespace

std::vector<std::string> FindUnsupported(const Body& body) {
  std::map<std::string, std::vector<std::string>> nodes_by_problem;
  ForEachNode(body, [&](const Node& node) {
    const auto note = [&](const auto&... parts) {
      nodes_by_problem[absl::StrCat(parts...)].push_back(node.name);
    };
    const Operator* op = FindOperator(node.op);
    if (op == nullptr) return note("operator ", node.op);
    if (std::ssize(node.inputs) > op->inputs) note("input ", op->inputs, " of ", node.op);
    for (const auto& [name, value] : node.attributes) {
      if (!Reads(*op, name)) note("attribute '", name, "' of ", node.op);
    }
  });
  std::vector<std::string> lines;
  lines.reserve(nodes_by_problem.size());
  for (const auto& [problem, nodes] : nodes_by_problem) {
    lines.push_back(absl::StrCat(problem, " is not supported (", NameNodes(nodes), ")"));
  }
  return lines;
}

}  // namespace runnel
