// Finds shapes, and values of deciding inputs, that a model accepts.
#pragma once

#include <optional>
#include <string>

#include "engine/analysis/specialiser.h"

namespace runnel {

struct ProbeSearch {
  std::optional<Probe> probe;
  // Without a probe: why, and which flags would help.
  std::string failure;
  // The search had to guess at the value of an input.
  bool guessed_values = false;
};

// Tries every free axis at 1, then the examples, then a bounded ladder of sizes. Throws LimitError
// if the smallest shapes are too large.
ProbeSearch FindFirstProbe(const Specialiser& model);

// Broadcasting lets one step through a graph that was made for exactly one other length. Looks for
// that length on the `stuck` axes.
std::optional<Probe> FindTracedLength(const Specialiser& model, const Probe& first,
                                      const AxisGroup& stuck);

// The allowed shapes, with every free axis 1.
Specialisation SmallestChoice(const Specialiser& model);

}  // namespace runnel
