#include "engine/analysis/axis_groups.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <iterator>

namespace runnel {

AxisGroup FreeAxes(const Specialiser& model, Shape OpenInput::*shape) {
  AxisGroup axes;
  for (int input = 0; input < std::ssize(model.inputs); ++input) {
    if (!model.inputs[input].used) continue;
    const Shape& sizes = model.inputs[input].*shape;
    for (int axis = 0; axis < std::ssize(sizes); ++axis) {
      if (sizes[axis] == kAnySize) axes.push_back({input, axis});
    }
  }
  return axes;
}

std::vector<AxisGroup> LikelyGroups(const Specialiser& model, const AxisGroup& axes) {
  std::vector<AxisGroup> groups;
  const auto add = [&](auto belongs) {
    AxisGroup group;
    std::ranges::copy_if(axes, std::back_inserter(group), belongs);
    if (!group.empty() && std::ranges::count(groups, group) == 0) groups.push_back(group);
  };
  const auto is_first = [&](InputAxis at) {
    return *std::ranges::lower_bound(axes, at.input, {}, &InputAxis::input) == at;
  };
  const auto is_last = [&](InputAxis at) {
    return *(std::ranges::upper_bound(axes, at.input, {}, &InputAxis::input) - 1) == at;
  };

  for (const InputAxis named : axes) {
    const auto shares_name = [&](InputAxis at) { return model.symbol(at) == model.symbol(named); };
    if (!model.symbol(named).empty() && std::ranges::count_if(axes, shares_name) > 1) {
      add(shares_name);
    }
  }
  add(is_first);
  add(is_last);
  // An input with one free axis, beside one with two, has only the batch or only time.
  add([&](InputAxis at) { return !is_first(at); });
  add([&](InputAxis at) { return !is_last(at); });
  for (const InputAxis alone : axes) add([&](InputAxis at) { return at == alone; });
  add([](InputAxis) { return true; });
  return groups;
}

int64_t LargestInput(const Specialisation& choice, const AxisGroup& group) {
  int64_t largest = 0;
  for (const InputAxis axis : group) {
    largest = std::max(largest, ElementCount(choice.shapes[axis.input]));
  }
  return largest;
}

std::string AxesText(const Specialiser& model, const AxisGroup& axes) {
  return absl::StrJoin(axes, " and ", [&](std::string* text, InputAxis at) {
    absl::StrAppend(text, "axis ", at.axis, " of input '", model.inputs[at.input].name, "'");
  });
}

bool Contains(const AxisGroup& group, InputAxis axis) {
  return std::ranges::binary_search(group, axis);
}

AxisGroup Union(const AxisGroup& a, const AxisGroup& b) {
  AxisGroup both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

}  // namespace runnel
