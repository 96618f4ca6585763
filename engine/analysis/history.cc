#include "engine/analysis/history.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/analysis/sites.h"
#include "engine/analysis/step_mixing.h"

namespace runnel {

History CarryUnproven(const Subject& subject, const Specialisation& choice,
                      const std::vector<AxisGroup>& axes, const std::vector<Site>& sites) {
  History history{.kind = History::Kind::kBack};
  Specialiser streamed = subject.model;
  for (const Site& site : sites) {
    if (history.finding.empty()) history.finding = NodeText(site.node);
    if (site.incomplete) {
      history.obstacle = WhyIncomplete(site);
      return history;
    }
    streamed.carried.insert(site.name);
    if (site.kind != Site::Kind::kSum) continue;
    // A running mean divides by a count of the same steps.
    for (const Site& other : subject.first.program.sites) {
      if (IsCounter(other) && other.extent == site.extent) streamed.carried.insert(other.name);
    }
  }
  const std::optional<Probe> probe = streamed.Try(choice);
  if (!probe) {
    history.obstacle = absl::StrCat("a shape depends on the state of ", history.finding);
    return history;
  }
  for (const AxisGroup& time : axes) {
    const auto node =
        NodeThatLosesHistory(streamed, Reaches(streamed, probe->program, time), subject.pairs);
    if (!node) continue;
    if (sites.empty()) history.finding = NodeText(*node);
    history.obstacle =
        absl::StrCat(NodeText(*node), " reaches across a chunk in a way that cannot be carried");
    return history;
  }
  if (sites.empty()) return {};
  history.sites = std::move(streamed.carried);
  return history;
}

bool ArePaddedAlike(const std::vector<Site>& a, const std::vector<Site>& b) {
  const auto is_alike = [](const Site& one, const Site& other) {
    return one.kind == Site::Kind::kHistory && other.kind == one.kind && one.node == other.node &&
           one.initial.size() * other.first.size() == other.initial.size() * one.first.size();
  };
  return !a.empty() && std::ranges::equal(a, b, is_alike);
}

std::string WhyIncomplete(const Site& site) {
  return site.kind == Site::Kind::kHistory
             ? absl::StrCat(NodeText(site.node),
                            " pads each chunk with the chunk's own steps, "
                            "which cannot be carried")
             : absl::StrCat("the exporter has folded part of the state of the cell at ",
                            NodeText(site.node), " into its weights");
}

std::string NodeText(const std::string& node) {
  return node.empty() ? "the model" : absl::StrCat("node '", node, "'");
}

}  // namespace runnel
