// The operators that Runnel can run.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/graph/graph.h"

namespace runnel {

class Op;
struct Outputs;

struct Operator {
  // As in Node::op.
  std::string_view name;
  Outputs (*lower)(const Op& op);
  // The most inputs that it reads.
  int inputs;
  // Those that it reads in any opset, and those that cannot change its result, apart by spaces.
  std::string_view attributes;
};

std::span<const Operator> Operators();
// Null for an unknown name.
const Operator* FindOperator(std::string_view name);

// One line for each unknown operator, and each input or attribute that nothing would read, with
// the nodes that have it.
std::vector<std::string> FindUnsupported(const Body& body);

}  // namespace runnel
