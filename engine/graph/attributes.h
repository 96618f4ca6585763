// For code that looks for a pattern in a graph. Lowering reads attributes through Op, which checks.
#pragma once

#include <variant>

#include "engine/graph/graph.h"

namespace runnel {

// `otherwise` if the attribute is missing or of another kind.
template <class T>
T AttributeOr(const Node& node, const char* name, T otherwise) {
  const auto found = node.attributes.find(name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value != nullptr ? *value : otherwise;
}

}  // namespace runnel
