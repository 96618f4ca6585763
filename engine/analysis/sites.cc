#include "engine/analysis/sites.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "engine/analysis/dataflow.h"

namespace runnel {
namespace {

bool IsState(const Program& program, const std::vector<StatePair>& pairs, Slot slot) {
  return std::ranges::any_of(ConeOf(program, slot, Through::kCopies), [&](Slot copied) {
    const std::optional<InputElement> element = InputAt(program, copied);
    return element &&
           std::ranges::count(pairs, program.inputs[element->input].name, &StatePair::input) > 0;
  });
}

// Whether `how` joins the slot to state. The exponential of a sum is a product.
bool MeetsState(const Program& program, const std::vector<StatePair>& pairs, Slot slot, MapOp how) {
  for (const Operation& operation : program.operations) {
    const Map* map = std::get_if<Map>(&operation.primitive);
    if (map == nullptr) continue;
    const MapOp op = map->code.front().op;
    if (op != how && (op != MapOp::kExp || how != MapOp::kAdd)) continue;
    for (size_t k = 0; k < map->operands.size(); ++k) {
      const Slots& operand = map->operands[k];
      if (slot < operand.low() || slot > operand.high()) continue;
      int64_t i = 0;
      while (i < operand.size() && operand[i] != slot) ++i;
      if (i < operand.size() &&
          (op == how ? IsState(program, pairs, map->operands[1 - k][i])
                     : MeetsState(program, pairs, operation.outputs[0][i], MapOp::kMul))) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

bool IsRecurrent(const Site& site) {
  if (site.kind == Site::Kind::kCell) return true;
  // Not a loop's counter, and not a value that it only hands on.
  return site.kind == Site::Kind::kLoop && !site.last.IsConstant() &&
         (site.initial.IsConstant() || site.initial.slots() != site.last.slots());
}

bool IsHidden(const Specialiser& model, const Program& program, const Site& site) {
  return !model.renewed.contains(site.name) &&
         (site.initial.IsConstant() || program.Literals(site.initial.slots()) != nullptr);
}

bool IsCounter(const Site& site) { return site.kind == Site::Kind::kSum && site.last.IsConstant(); }

std::set<std::string> RenewedSums(const Program& program, const std::vector<StatePair>& pairs) {
  std::set<std::string> names;
  for (const Site& site : program.sites) {
    if (site.kind != Site::Kind::kSum || IsCounter(site) || pairs.empty()) continue;
    // Over one step a sum is a mere copy, and only the last of several meets the state.
    const auto follows = [&](const Site& other) {
      return &other > &site && other.kind == Site::Kind::kSum && !IsCounter(other) &&
             other.last.slots() == site.last.slots();
    };
    if (std::ranges::any_of(program.sites, follows)) continue;
    if (IsState(program, pairs, site.first.slots()[0]) ||
        MeetsState(program, pairs, site.last.slots()[0], MapOp::kAdd)) {
      names.insert(site.name);
    }
  }
  return names;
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
