// Guesses which free axes must change together. Symbolic names are only a hint: they may be
// missing, all different, or shared by axes that have nothing in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"

namespace runnel {

// The axes of used inputs that are free in this one of their shapes.
AxisGroup FreeAxes(const Specialiser& model, Shape OpenInput::*shape);

// Subsets of `axes`, the likeliest first. Each axis also comes alone.
std::vector<AxisGroup> LikelyGroups(const Specialiser& model, const AxisGroup& axes);

// The elements in the largest input that has an axis in `group`.
int64_t LargestInput(const Specialisation& choice, const AxisGroup& group);

// "axis 1 of input 'x' and axis 0 of input 'z'"
std::string AxesText(const Specialiser& model, const AxisGroup& axes);

bool Contains(const AxisGroup& group, InputAxis axis);
AxisGroup Union(const AxisGroup& a, const AxisGroup& b);

}  // namespace runnel
