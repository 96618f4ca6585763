// A graph with the user's options applied, ready to be lowered for any shapes.
#pragma once

#include <absl/strings/str_cat.h>

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model_options.h"
#include "engine/ops/purpose.h"
#include "engine/program/program.h"

namespace runnel {

// An input of the graph that is not pinned.
struct OpenInput {
  std::string name;
  DataType type;
  // kAnySize where the file leaves an axis free.
  Shape declared;
  // As `declared`, with the sizes that the user fixed.
  Shape allowed;
  // The chunk that the caller has at hand, if it fits `allowed`.
  std::optional<Shape> example;
  std::vector<std::string> symbols;
  bool used = true;
  // Its value may settle a shape or a branch, and is then compiled in.
  bool may_decide = false;
  // For state whose free axes take the size of an output, that output.
  std::string sized_by;
  // For state that also has an initializer.
  std::optional<Value> default_value;
};

struct InputAxis {
  int input;
  int axis;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const InputAxis&) const = default;
};

// In rising order.
using AxisGroup = std::vector<InputAxis>;

// A choice of all that a file leaves open.
struct Specialisation {
  // For each OpenInput.
  std::vector<Shape> shapes;
  std::map<std::string, Value> decided;
  // See Bindings::most_trips.
  std::optional<int64_t> most_trips;

  int64_t& size(InputAxis at) { return shapes[at.input][at.axis]; }
  int64_t size(InputAxis at) const { return shapes[at.input][at.axis]; }
};

// A lowering made to learn about the model.
struct Probe {
  Specialisation choice;
  Program program;
};

// Some elements of an output, where several tensors of state come back stacked in one.
struct OutputPart {
  std::string output;
  int64_t output_size;
  std::vector<int64_t> elements;

  Port Of(const Port& whole, std::string name) const;
};

// Cheap to copy. Copies share the graph.
struct Specialiser {
  std::shared_ptr<const Graph> graph;
  std::vector<OpenInput> inputs;
  std::map<std::string, Value> pinned;
  // The inputs that keep their initializer's value.
  std::map<std::string, Value> defaults;
  std::vector<std::string> outputs;
  // More outputs, by name. A program has those whose whole has the size that they expect.
  std::map<std::string, OutputPart> parts;
  std::set<std::string> carried;
  // The sites that restart in each chunk by design: see RenewedSums.
  std::set<std::string> renewed;
  Purpose purpose = Purpose::kAsFile;
  int64_t memory_bytes = 0;
  // If set, takes the lines of ExplainModel.
  std::vector<std::string>* notes = nullptr;

  // Throws ModelError or ValuesNeeded.
  Program Lower(const Specialisation& choice) const;
  // Nothing if the model does not accept `choice`. Throws LimitError, which is no answer.
  std::optional<Probe> Try(Specialisation choice) const;

  template <class... Parts>
  void Note(const Parts&... line) const {
    if (notes != nullptr) notes->push_back(absl::StrCat(line...));
  }

  // Sets `outputs`, and marks the inputs that they use.
  void Select(std::vector<std::string> wanted);
  const std::string& symbol(InputAxis at) const { return inputs[at.input].symbols[at.axis]; }
  // The index of the input, if there is one.
  std::optional<int> Find(const std::string& name) const;
};

// Returns every output. Of the inputs that have an initializer, leaves open those in `as_state`.
// Throws ModelError if an option does not fit the graph.
Specialiser ApplyOptions(std::shared_ptr<const Graph> graph, const ModelOptions& options,
                         const std::set<std::string>& as_state);

// The name of the part of an output that feeds this input.
std::string PartName(const std::string& input);

// Null if there is none.
const Port* FindPort(const std::vector<Port>& ports, const std::string& name);

}  // namespace runnel
