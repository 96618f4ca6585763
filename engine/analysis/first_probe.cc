#include "engine/analysis/first_probe.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <exception>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/sites.h"
#include "engine/error.h"
#include "engine/ops/lower.h"
#include "engine/wording.h"

namespace runnel {
namespace {

constexpr int kMaxLowerings = 256;
// Few enough that they do not spend all of those on the lowest rungs.
constexpr size_t kMaxGuessedGroups = 10;
constexpr int64_t kShortGuess = 16;
constexpr int64_t kLongestGuess = 16384;
constexpr int64_t kMaxGuessedElements = int64_t{1} << 21;
constexpr size_t kMaxSizesFromWeights = 24;
constexpr size_t kMaxComparedValues = 4;

// The numbers that the graph compares an input with, such as sample rates; then 1 and 0.
std::vector<int64_t> LikelyValues(const Graph& graph, const std::string& name) {
  const auto input = std::ranges::find(graph.inputs, name, &Declaration::name);
  std::set<ValueId> copies = {graph.body.inputs[input - graph.inputs.begin()]};
  std::vector<int64_t> values;
  ForEachNode(graph.body, [&](const Node& node) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return copies.contains(id); })) return;
    if (node.op != "Equal") {
      if (copies.contains(node.inputs[0])) copies.insert(node.outputs.begin(), node.outputs.end());
      return;
    }
    for (const ValueId id : node.inputs) {
      if (id == kNoValue || !graph.constants[id] || values.size() == kMaxComparedValues) continue;
      const Value& constant = *graph.constants[id];
      if (constant.size() == 1 && !IsFloat(constant.type())) values.push_back(constant.ints()[0]);
    }
  });
  values.insert(values.end(), {1, 0});
  return values;
}

Value Filled(const Shape& shape, DataType type, int64_t value) {
  const int64_t count = ElementCount(shape);
  if (IsFloat(type)) {
    return Value::Floats(shape, std::vector(count, static_cast<float>(value)), type);
  }
  return Value::Ints(shape, std::vector(count, value), type);
}

// An exporter may name an axis and still write its traced size into a Reshape, or into the shape of
// a range or a mask.
std::set<int64_t> TracedSizes(const Graph& graph) {
  std::set<int64_t> sizes;
  const auto add = [&](const std::vector<int64_t>& more) {
    for (const int64_t size : more) {
      if (size > 1 && size <= kLongestGuess && sizes.size() < kMaxSizesFromWeights) {
        sizes.insert(size);
      }
    }
  };
  ForEachNode(graph.body, [&](const Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      const std::optional<Value>& constant = graph.constants[node.inputs[i]];
      if (!constant || IsFloat(constant->type())) continue;
      add(node.op == "Reshape" && i == 1 ? constant->ints() : constant->shape());
    }
  });
  return sizes;
}

// Powers of two suit a length. A free axis that in truth has one size shares it with some weights,
// or with another input.
std::vector<int64_t> LikelySizes(const Specialiser& model) {
  std::set<int64_t> known;
  for (const OpenInput& input : model.inputs) {
    known.insert(input.allowed.begin(), input.allowed.end());
  }
  for (const std::optional<Value>& constant : model.graph->constants) {
    if (constant && IsFloat(constant->type()) && known.size() < kMaxSizesFromWeights) {
      known.insert(constant->shape().begin(), constant->shape().end());
    }
  }
  known.merge(TracedSizes(*model.graph));
  std::vector<int64_t> sizes;
  for (int64_t size = 2; size <= kLongestGuess; size *= 2) {
    sizes.push_back(size);
    known.erase(size);
  }
  std::ranges::copy_if(known, std::back_inserter(sizes),
                       [](int64_t size) { return size > 1 && size <= kLongestGuess; });
  return sizes;
}

int64_t OutputSize(const Probe& probe) {
  int64_t size = 0;
  for (const Port& output : probe.program.outputs) size += output.slots.size();
  return size;
}

class Search {
 public:
  explicit Search(const Specialiser& model)
      : model_(model), free_(FreeAxes(model, &OpenInput::allowed)) {}

  ProbeSearch Run() && {
    // The likeliest values get every shape before others get any, since they make the example.
    if (AttemptShapes()) return std::move(result_);
    turns_ = SIZE_MAX;
    lowerings_ = 1;
    if (result_.guessed_values && AttemptShapes()) return std::move(result_);
    if (limit_) std::rethrow_exception(limit_);
    AddAdvice();
    return std::move(result_);
  }

 private:
  bool AttemptShapes() {
    const Specialisation smallest = SmallestChoice(model_);
    return Attempt(smallest) || AttemptExamples(smallest) || AttemptNamesakes(smallest) ||
           Climb(smallest);
  }

  bool Attempt(const Specialisation& choice) {
    if (++lowerings_ > kMaxLowerings) return false;
    try {
      result_.probe = Probe{choice, model_.Lower(choice)};
      return true;
    } catch (const ValuesNeeded& needed) {
      return AttemptValues(choice, needed.inputs);
    } catch (const LimitError&) {
      // A long guess may be past a limit, but if a short one is, no shape would help.
      if (lowerings_ == 1) throw;
      if (LongestFreeAxis(choice) <= kShortGuess) limit_ = std::current_exception();
    } catch (const NodeError& error) {
      if (result_.failure.empty()) result_.failure = error.what();
      if (error.nodes_lowered > furthest_.nodes_lowered)
        furthest_ = {error.nodes_lowered, error.what()};
      if (furthest_.message == error.what()) furthest_.shapes.insert(choice.shapes);
    } catch (const ModelError& error) {
      if (result_.failure.empty()) result_.failure = error.what();
    }
    return false;
  }

  int64_t LongestFreeAxis(const Specialisation& choice) const {
    int64_t longest = 0;
    for (const InputAxis axis : free_) longest = std::max(longest, choice.size(axis));
    return longest;
  }

  bool AttemptValues(Specialisation choice, const std::vector<std::string>& names) {
    result_.guessed_values = true;
    deciding_.insert(names.begin(), names.end());
    for (size_t turn = 0; turn < turns_; ++turn) {
      bool is_new = false;
      for (const std::string& name : names) {
        const std::vector<int64_t> values = LikelyValues(*model_.graph, name);
        if (turn >= values.size()) continue;
        const int input = model_.Find(name).value();
        choice.decided[name] =
            Filled(choice.shapes[input], model_.inputs[input].type, values[turn]);
        is_new = true;
      }
      if (!is_new) return false;
      if (Attempt(choice)) return true;
    }
    return false;
  }

  bool AttemptExamples(const Specialisation& smallest) {
    Specialisation choice = smallest;
    for (size_t i = 0; i < choice.shapes.size(); ++i) {
      choice.shapes[i] = model_.inputs[i].example.value_or(choice.shapes[i]);
    }
    if (choice.shapes == smallest.shapes) return false;
    // What is wrong with the caller's own shapes is the more useful message.
    const std::string earlier = std::exchange(result_.failure, "");
    if (Attempt(choice)) return true;
    if (result_.failure.empty()) result_.failure = earlier;
    return false;
  }

  // Gives each free axis the size that the user fixed for another of its name.
  bool AttemptNamesakes(const Specialisation& smallest) {
    Specialisation choice = smallest;
    for (const InputAxis fixed : FreeAxes(model_, &OpenInput::declared)) {
      if (Contains(free_, fixed) || model_.symbol(fixed).empty()) continue;
      for (const InputAxis axis : free_) {
        if (model_.symbol(axis) == model_.symbol(fixed)) choice.size(axis) = smallest.size(fixed);
      }
    }
    return choice.shapes != smallest.shapes && Attempt(choice);
  }

  bool Climb(const Specialisation& smallest) {
    std::vector<AxisGroup> groups = LikelyGroups(model_, free_);
    groups.resize(std::min(groups.size(), kMaxGuessedGroups));
    for (const int64_t size : LikelySizes(model_)) {
      for (const AxisGroup& group : groups) {
        Specialisation choice = smallest;
        for (const InputAxis axis : group) choice.size(axis) = size;
        if (LargestInput(choice, group) > kMaxGuessedElements || !Attempt(choice)) continue;
        if (group.size() > 1) ShedBatchAxes(group);
        return true;
      }
    }
    return false;
  }

  // Broadcasting lets a group through that holds a batch axis beside the one that had to grow.
  void ShedBatchAxes(const AxisGroup& group) {
    for (const InputAxis axis : group) {
      if (++lowerings_ > 2 * kMaxLowerings) return;
      Specialisation choice = result_.probe->choice;
      choice.size(axis) = 1;
      std::optional<Probe> smaller = model_.Try(std::move(choice));
      if (smaller && OutputSize(*smaller) < OutputSize(*result_.probe)) {
        result_.probe = std::move(smaller);
      }
    }
  }

  void AddAdvice() {
    // The same complaint about different shapes, which names none, is about something else.
    const bool shape_may_help =
        furthest_.shapes.size() < 2 || furthest_.message.find('[') != std::string::npos;
    if (!shape_may_help) result_.failure = furthest_.message;
    std::set<std::string> settings;
    for (const InputAxis axis : shape_may_help ? free_ : AxisGroup()) {
      settings.insert(Mention(setting::kShape, model_.inputs[axis.input].name, "SIZE,..."));
    }
    for (const std::string& name : deciding_)
      settings.insert(Mention(setting::kPinned, name, "VALUE"));
    if (settings.empty()) return;
    absl::StrAppend(&result_.failure,
                    "; no chunk that was tried suits the model, so say what one is with ",
                    absl::StrJoin(settings, " "));
  }

  const Specialiser& model_;
  const AxisGroup free_;
  ProbeSearch result_;
  // The failure that came latest in the graph, and the shapes that met it.
  struct {
    int64_t nodes_lowered = -1;
    std::string message;
    std::set<std::vector<Shape>> shapes;
  } furthest_;
  std::set<std::string> deciding_;
  std::exception_ptr limit_;
  int lowerings_ = 0;
  // How many of its likely values an input may take.
  size_t turns_ = 1;
};

}  // namespace

ProbeSearch FindFirstProbe(const Specialiser& model) { return Search(model).Run(); }

std::optional<Probe> FindTracedLength(const Specialiser& model, const Probe& first,
                                      const AxisGroup& stuck) {
  const auto is_one_step = [](const Site& site) { return IsRecurrent(site) && site.extent == 1; };
  if (stuck.empty() || std::ranges::none_of(first.program.sites, is_one_step)) return std::nullopt;
  std::set<int64_t> sizes = TracedSizes(*model.graph);
  for (const InputAxis axis : stuck) {
    const std::optional<Shape>& example = model.inputs[axis.input].example;
    if (example && (*example)[axis.axis] > 1) sizes.insert((*example)[axis.axis]);
  }
  std::vector<AxisGroup> groups = LikelyGroups(model, stuck);
  groups.resize(std::min(groups.size(), kMaxGuessedGroups));
  for (const int64_t size : sizes) {
    for (const AxisGroup& group : groups) {
      Specialisation choice = first.choice;
      for (const InputAxis axis : group) choice.size(axis) = size;
      if (LargestInput(choice, group) > kMaxGuessedElements) continue;
      std::optional<Probe> probe = model.Try(std::move(choice));
      if (probe && !SitesAlongTime(first.program, probe->program).empty()) return probe;
    }
  }
  return std::nullopt;
}

Specialisation SmallestChoice(const Specialiser& model) {
  Specialisation choice;
  for (const OpenInput& input : model.inputs) {
    std::ranges::replace(choice.shapes.emplace_back(input.allowed), kAnySize, 1);
  }
  return choice;
}

}  // namespace runnel
