// Tells what each free axis is for, by making it longer and seeing what changes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"

namespace runnel {

// Axes that grow together, and may be time.
struct Length {
  AxisGroup axes;
  // Longer than the first probe: long enough for the layers or outputs to show it, if any is.
  Specialisation responsive;
  // Recurrent layers take more steps with it; any sites do.
  bool has_layers = false;
  bool has_sites = false;
};

struct AxisRoles {
  // They reach the sequence axis of a recurrent layer or a loop.
  AxisGroup time;
  // With more steps than the first probe. Set if there is a time axis.
  std::optional<Probe> longer;
  AxisGroup batch;
  // `time` if there is any, and then each group of axes that is no batch.
  std::vector<Length> lengths;
  // Free in the file, but the model takes no size other than 1.
  AxisGroup stuck;

  // For each output, kAnySize wherever an axis but the batch was seen to change it.
  std::map<std::string, Shape> output_shapes;
  std::map<std::string, int> output_batch_axes;
};

// Covers the axes that the file leaves free, even those that the user fixed. The free axes of the
// inputs in `state` can only follow the batch.
AxisRoles FindAxisRoles(const Specialiser& model, const Probe& first,
                        const std::vector<StatePair>& state);

// For a model that carries nothing, and whose axes were too costly to tell apart.
AxisRoles UnknownAxisRoles(const Probe& first);

}  // namespace runnel
