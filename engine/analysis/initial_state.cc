#include "engine/analysis/initial_state.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "engine/analysis/typed_value.h"
#include "engine/error.h"
#include "engine/npy.h"
#include "engine/ops/lower.h"
#include "engine/values/fold.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// More than any .npy header that describes numbers.
constexpr int64_t kHeaderBytes = 1 << 16;

bool StartsFromPinned(const Specialiser& model, const Site& site) {
  const Graph& graph = *model.graph;
  const auto node = std::ranges::find(graph.body.nodes, site.node, &Node::name);
  if (node == graph.body.nodes.end() || node->inputs.empty()) return false;
  // The first input of a layer is its data, and the first of a Scan or a Concat is its start.
  const bool is_layer = site.kind == Site::Kind::kCell;
  const std::vector<ValueId> starts(node->inputs.begin() + (is_layer ? 1 : 0), node->inputs.end());
  return std::ranges::any_of(InputsBehind(graph, starts),
                             [&](const std::string& name) { return model.pinned.contains(name); });
}

Shape WithoutOnes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Value ReadStart(const std::string& subject, const StateSpec& state, const std::string& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) Refuse(subject, ": cannot read ", path, ": ", error.message());
  const int64_t count = ElementCount(state.shape);
  if (size > kHeaderBytes + count * int64_t{sizeof(double)}) {
    Refuse(subject, " has shape ", ShapeText(state.shape), ", and ", path,
           " is too large for that");
  }
  std::string file(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(file.data(), size)) {
    Refuse(subject, ": cannot read ", path, ": ", std::generic_category().message(errno));
  }
  const absl::StatusOr<NpyContents> npy = DecodeNpy(file);
  if (!npy.ok()) Refuse(subject, ": ", path, " ", npy.status().message());
  if (WithoutOnes(npy->shape) != WithoutOnes(state.shape)) {
    Refuse(subject, " has shape ", ShapeText(state.shape), ", but ", path, " has ",
           ShapeText(npy->shape));
  }
  const Value value = Value::FromTensor(npy->view());
  if (IsFloat(state.type)) {
    std::vector<Datum> numbers = value.AsData(state.type);
    if (std::ranges::any_of(numbers, [](Datum number) { return std::isnan(DoubleOf(number)); })) {
      Refuse(subject, ": ", path, " holds a NaN");
    }
    return Value::FromData(state.shape, std::move(numbers), state.type);
  }
  const IntegerRange range = RangeOf(state.type);
  if (IsFloat(value.type()) || std::ranges::any_of(value.ints(), [&](int64_t number) {
        return number < range.low || number > range.high;
      })) {
    Refuse(subject, " holds ", std::string(TypeName(state.type)), ", and ", path,
           " has other values");
  }
  return Value::Ints(state.shape, value.ints(), state.type);
}

}  // namespace

bool StartsFromFile(const Specialiser& model, const Program& program, const Site& site) {
  const SharedFloats start =
      site.initial.IsConstant() ? site.initial.AsFloats() : program.Literals(site.initial.slots());
  if (start->empty()) return false;
  const float blank = site.kind == Site::Kind::kCell ? 0 : start->front();
  return std::ranges::any_of(*start, [&](float value) { return value != blank; }) &&
         !StartsFromPinned(model, site);
}

std::optional<Value> GivenStart(const StateSpec& state, const ModelOptions& options) {
  const auto given = options.initial.find(state.name);
  if (given == options.initial.end()) return std::nullopt;
  const std::string subject =
      absl::StrCat(Mention(setting::kInitial), ": state '", state.name, "'");
  return absl::EndsWithIgnoreCase(given->second, ".npy")
             ? ReadStart(subject, state, given->second)
             : ParseValue(subject, state.type, state.shape, given->second,
                          {.max_elements = INT64_MAX, .may_be_infinite = true});
}

void CheckInitialNames(const ModelInfo& info, const ModelOptions& options) {
  std::vector<std::string> names;
  for (const StateSpec& state : info.state) {
    if (state.name != kRandomState) names.push_back(state.name);
  }
  for (const auto& [name, text] : options.initial) {
    if (std::ranges::count(names, name) > 0) continue;
    Refuse(Mention(setting::kInitial), ": the model has no state '", name, "'; ",
           names.empty() ? "it carries none" : "it carries '" + absl::StrJoin(names, "', '") + "'");
  }
}

}  // namespace runnel
