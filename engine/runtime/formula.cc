#include "engine/formula.h"

#include <absl/strings/str_cat.h>

#include <utility>

#include "engine/graph/graph.h"
#include "engine/runtime/model_of_graph.h"

namespace runnel {
namespace {

constexpr int kFormulaOpset = 18;

ValueId AddValue(Graph& graph, std::optional<Value> constant = std::nullopt) {
  graph.constants.push_back(std::move(constant));
  return static_cast<ValueId>(graph.constants.size() - 1);
}

}  // namespace

Formula::Formula() : graph_(std::make_unique<Graph>()) {
  graph_->pool = std::make_shared<WeightPool>();
}

Formula::~Formula() = default;

Formula::Term Formula::Input(Shape shape) {
  const size_t rank = shape.size();
  graph_->inputs.push_back({.name = absl::StrCat("input ", graph_->inputs.size() + 1),
                            .shape = std::move(shape),
                            .symbols = std::vector<std::string>(rank)});
  return graph_->body.inputs.emplace_back(AddValue(*graph_));
}

Formula::Term Formula::Floats(Shape shape, std::vector<float> values) {
  return AddValue(*graph_, Value::Floats(std::move(shape), std::move(values)));
}

Formula::Term Formula::Ints(Shape shape, std::vector<int64_t> values) {
  return AddValue(*graph_, Value::Ints(std::move(shape), std::move(values)));
}

Formula::Term Formula::Apply(std::string op, std::vector<Term> inputs,
                             const std::map<std::string, int64_t>& attributes) {
  const ValueId output = AddValue(*graph_);
  std::string name = absl::StrCat(op, "_", graph_->body.nodes.size());
  graph_->body.nodes.push_back({.name = std::move(name),
                                .op = std::move(op),
                                .opset = kFormulaOpset,
                                .inputs = std::move(inputs),
                                .outputs = {output},
                                .attributes = {attributes.begin(), attributes.end()}});
  return output;
}

absl::StatusOr<std::shared_ptr<const Model>> Formula::Compile(Term output) {
  graph_->outputs.push_back({.name = "output"});
  graph_->body.outputs.push_back(output);
  return ModelOfGraph(std::move(*graph_), {.state_mode = StateMode::kNone});
}

}  // namespace runnel
