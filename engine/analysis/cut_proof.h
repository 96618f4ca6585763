// Proves that cutting a chunk along time changes nothing, or finds the node that prevents it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"

namespace runnel {

struct CutVerdict {
  enum class Kind : uint8_t {
    kCuts,
    // A result depends on later steps, or on all steps at once.
    kLooksAhead,
    // Results depend only on earlier steps, but on more of them than the state holds.
    kForgets,
  };
  Kind kind = Kind::kCuts;
  // Where the trouble starts.
  std::string node;
  // The length of the long run that was compared.
  int64_t grains = 0;
  // Complete if the model cuts.
  Timeline timeline;
};

// Compares, by value numbering, one long run with three shorter ones that hand on `pairs` and the
// model's carried sites. Both start from unknown state, so the result holds at any point in a
// stream. `timeline` says where time lies in the inputs. `longest_pad` bounds how far any one
// window looks ahead.
CutVerdict ProveCut(const Specialiser& model, const Specialisation& choice,
                    const Timeline& timeline, const std::vector<StatePair>& pairs,
                    int64_t longest_pad);

}  // namespace runnel
