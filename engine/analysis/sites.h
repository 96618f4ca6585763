// Questions about a program's sites: the places where it could carry state.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"

namespace runnel {

// Whether the site is a recurrent layer's or a loop's, and its value depends on data.
bool IsRecurrent(const Site& site);

// Whether the site starts from a constant, and none of the model's own state makes up for that.
bool IsHidden(const Specialiser& model, const Program& program, const Site& site);

// A running sum of constants, such as one that counts the steps.
bool IsCounter(const Site& site);

// The running sums that the model's own state continues, as in cumsum(x) + total, and in
// exp(cumsum(decay)) * state.
std::set<std::string> RenewedSums(const Program& program, const std::vector<StatePair>& pairs);

// Whether it runs forward and takes in nothing from later steps, judged by the site alone.
bool LooksOnlyBack(const Program& program, const Site& site);

// Null if there is none.
const Site* FindSite(const Program& program, const std::string& name);

// The nodes that are lowered a step at a time: running sums, and loops with their bodies.
std::set<std::string> StepwiseNodes(const Graph& graph, const std::vector<Site>& sites);

// Calls `visit(in before, in after)` for each site that both programs have.
void ForEachSitePair(const Program& before, const Program& after,
                     const std::function<void(const Site&, const Site&)>& visit);

// The sites of `shorter` that take more steps in `longer`, and keep their shape.
std::vector<const Site*> SitesAlongTime(const Program& shorter, const Program& longer);

}  // namespace runnel
