// Which way a model's answers look along an axis of its input.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/analysis/reach.h"

namespace runnel {

// An answer's own steps are its share of the input: with a stride of 2, answer 3 has steps 6 and 7.
// Where a model goes down in rate and up again, they are all the steps of its frame.
struct Outlook {
  // Some output has an answer for each step, or for each stride.
  bool answers_each_step = false;
  // An answer depends on a step past its own, or on all steps at once.
  bool ahead = false;
  // An answer depends on a step before its own.
  bool back = false;
  // Already the second answer combines its steps with the first's, and is no mere feature.
  bool back_at_once = false;
  // No answer waits for more than the first of its own steps.
  bool prompt = true;
  // The first node that looks that way. May be empty where steps are only moved.
  std::string ahead_node;
  std::string back_node;
};

// Covers the program's `outputs` of these names. `grain` is the steps in a grain, or 0 if that is
// not known.
Outlook Look(const Graph& graph, const Reaches& reaches, const std::vector<std::string>& outputs,
             int64_t grain);

enum class Course : uint8_t { kAcross, kForward, kBackward };

// How a site of the program runs along the axis. That is not what its node says, if the graph
// reverses the steps in front of it.
Course CourseOf(const Site& site, const Reaches& reaches);

}  // namespace runnel
