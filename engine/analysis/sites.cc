#include "engine/analysis/sites.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace runnel {

bool IsRecurrent(const Site& site) {
  if (site.kind == Site::Kind::kCell) return true;
  // Not a loop's counter, and not a value that it only hands on.
  return site.kind == Site::Kind::kLoop && !site.last.IsConstant() &&
         (site.initial.IsConstant() || site.initial.slots() != site.last.slots());
}

bool IsHidden(const Program& program, const Site& site) {
  return site.initial.IsConstant() || program.Literals(site.initial.slots()) != nullptr;
}

bool LooksOnlyBack(const Program& program, const Site& site) {
  if (site.centred || (site.kind == Site::Kind::kLoop && !IsRecurrent(site))) return false;
  return std::ranges::none_of(
      program.sites, [&](const Site& twin) { return twin.reverse && twin.node == site.node; });
}

const Site* FindSite(const Program& program, const std::string& name) {
  const auto found = std::ranges::find(program.sites, name, &Site::name);
  return found == program.sites.end() ? nullptr : &*found;
}

std::set<std::string> StepwiseNodes(const Graph& graph, const std::vector<Site>& sites) {
  std::set<std::string> names;
  for (const Site& site : sites) {
    if (site.kind == Site::Kind::kLoop || site.kind == Site::Kind::kSum) names.insert(site.node);
  }
  // A node comes before those in its subgraphs.
  ForEachNode(graph.body, [&](const Node& node) {
    if (!names.contains(node.name)) return;
    for (const Body* body : Subgraphs(node)) {
      for (const Node& inner : body->nodes) names.insert(inner.name);
    }
  });
  return names;
}

void ForEachSitePair(const Program& before, const Program& after,
                     const std::function<void(const Site&, const Site&)>& visit) {
  std::map<std::string_view, const Site*> by_name;
  for (const Site& site : after.sites) by_name[site.name] = &site;
  for (const Site& site : before.sites) {
    if (const auto twin = by_name.find(site.name); twin != by_name.end()) {
      visit(site, *twin->second);
    }
  }
}

std::vector<const Site*> SitesAlongTime(const Program& shorter, const Program& longer) {
  std::vector<const Site*> sites;
  ForEachSitePair(shorter, longer, [&](const Site& a, const Site& b) {
    if (a.extent != b.extent && a.initial.shape() == b.initial.shape() &&
        (a.kind != Site::Kind::kLoop || IsRecurrent(b))) {
      sites.push_back(&a);
    }
  });
  return sites;
}

}  // namespace runnel
