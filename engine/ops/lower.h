// Specialises a Graph for one set of shapes and lowers it to primitives, in one walk.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/error.h"
#include "engine/graph/graph.h"
#include "engine/ops/purpose.h"
#include "engine/program/program.h"

namespace runnel {

struct InputBinding {
  Shape shape;
  // If set, the input is this constant, `shape` is ignored, and the program has no such input.
  std::optional<Value> value;
  // See Builder::AddInput.
  bool may_decide = false;
};

struct Bindings {
  // Every input that the wanted outputs use. The program takes all that are given without a value,
  // in the graph's order, and then its carried sites and kRandomState in the order met.
  std::map<std::string, InputBinding> inputs;
  // Graph outputs, which the program returns in this order, among those of its carried sites. A
  // name may come twice.
  std::vector<std::string> outputs;
  // Names of sites.
  std::set<std::string> carried;
  Purpose purpose = Purpose::kAsFile;
  // ModelLimits::trips, for a program that is to run. Without it, the program is for the analysis:
  // it has no subprograms, and may leave out trips that a stream's data decides.
  std::optional<int64_t> most_trips;
  int64_t memory_bytes = int64_t{2} << 30;
};

// An input and an output of each program that draws random numbers. It is float32 [4]: two seed
// words and then two counter words, each a whole number under 2^24.
inline constexpr std::string_view kRandomState = "runnel.random";

// A node cannot be lowered.
struct NodeError : ModelError {
  NodeError(const std::string& message, int64_t lowered)
      : ModelError(message), nodes_lowered(lowered) {}

  // Tells which of two lowerings came further.
  int64_t nodes_lowered;
};

// Throws ModelError, which names the node, or ValuesNeeded.
Program Lower(const Graph& graph, const Bindings& bindings);

// The names of the inputs that these values or outputs depend on, through either branch of any If.
std::set<std::string> InputsBehind(const Graph& graph, const std::vector<ValueId>& values);
std::set<std::string> InputsUsedBy(const Graph& graph, const std::vector<std::string>& outputs);

}  // namespace runnel
