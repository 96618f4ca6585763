// What a model's answers owe to earlier steps, beyond what its own state tensors hold.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/axis_roles.h"
#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"

namespace runnel {

// The model under study. It carries no site.
struct Subject {
  const Specialiser& model;
  const Probe& first;
  const std::vector<StatePair>& pairs;
  const std::vector<std::string>& returned;
};

struct History {
  enum class Kind : uint8_t {
    kNone,
    kBack,
    // Answers depend on later steps too, or on all of a chunk at once.
    kAhead,
  };
  // What one call of the model covers.
  enum class Form : uint8_t {
    kAnySteps,
    kLastStep,  // Any number of steps, with only the last answer.
    kOneStep,
    kBlock,   // A fixed number of steps, with an answer for each.
    kWindow,  // A fixed number of steps, with one answer.
  };

  Kind kind = Kind::kNone;
  Form form = Form::kAnySteps;
  // For users. With kBack, the node that looks back; else why nothing is carried or cut.
  std::string finding;

  // With kAhead: it has recurrent layers along time, and all run forward.
  bool has_only_forward_layers = false;
  // With kAhead: it has layers along time whose state the file does not expose.
  bool has_hidden_layers = false;

  // With kBack: the sites that hold all of the history, or else what prevents carrying it, and any
  // way round that beyond another StateMode.
  std::set<std::string> sites;
  std::string obstacle;
  std::string remedy;

  // Set if cutting a chunk is proven to change nothing, once `sites` are carried.
  std::optional<Timeline> timeline;
  // Axes whose length changes nothing but what is remembered.
  AxisGroup causal_axes;
  // All the sites along the axes that were tried.
  std::vector<Site> sites_along;
};

// Along axes whose length the graph lets change.
History FindHistoryAlong(const Subject& subject, const Length& time);

// What is known not to be time, or to lie along it.
struct RuledOut {
  AxisGroup axes;
  std::set<std::string> sites;
  // Those of `axes` along which nothing is mixed.
  AxisGroup plain_axes;
};

// For a model with no such time axis. A window is looked into only if `must_carry`.
History FindFixedHistory(const Subject& subject, const RuledOut& ruled_out, bool must_carry);

// Carries `sites` in a chunk of `choice`, if no other history is lost along any of `axes`.
History CarryUnproven(const Subject& subject, const Specialisation& choice,
                      const std::vector<AxisGroup>& axes, const std::vector<Site>& sites);

inline constexpr char kImage[] = "it treats two axes alike, as those of an image";

// Whether two axes have the same padding at the same nodes and no other sites, as an image's do.
bool ArePaddedAlike(const std::vector<Site>& a, const std::vector<Site>& b);

// For users: the obstacle that an incomplete site is.
std::string WhyIncomplete(const Site& site);

// "node 'NAME'", or "the model" if the name is empty.
std::string NodeText(const std::string& node);

}  // namespace runnel
