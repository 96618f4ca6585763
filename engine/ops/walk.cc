#include "engine/ops/walk.h"

#include <algorithm>

#include "engine/graph/attributes.h"
#include "engine/graph/baked_cells.h"
#include "engine/graph/limits.h"
#include "engine/ops/history.h"
#include "engine/ops/table.h"

namespace runnel {
namespace {

bool CastsToFloat(const Node& node) {
  return node.op == "Cast" &&
         AttributeOr<int64_t>(node, "to", 0) == static_cast<int64_t>(DataType::kFloat32);
}

Lowering* LoweringOf(const Node& node) {
  if (node.op == kStateStart) return LowerStateStart;
  return node.op == kStateEnd ? LowerStateEnd : FindOperator(node.op)->lower;
}

}  // namespace

Walk::Walk(const Graph& graph, Builder& builder, bool streams)
    : graph_(graph),
      builder_(builder),
      streams_(streams),
      random_(builder),
      items_(graph.constants.size()),
      producers_(graph.constants.size()),
      uses_(graph.constants.size(), Use::kNone) {}

Item Walk::Get(ValueId id) const {
  if (IsWeight(id)) return Expr(builder_, *graph_.constants[id]);
  if (!items_[id]) Refuse("it reads a value that is not computed");
  // A sequence is copied whole at each read.
  if (const auto* sequence = std::get_if<Sequence>(&*items_[id])) {
    ReserveExprs(builder_, std::ssize(*sequence));
  }
  return *items_[id];
}

void Walk::Compute(const Body& body, const std::vector<ValueId>& values) {
  for (const Node* node : Schedule(body, values)) LowerNode(*node);
}

void Walk::ComputeAll(const Node& node) {
  for (const ValueId id : node.outputs) NoteUse(id, Use::kAsItIs);
  LowerNode(node);
}

std::vector<Item> Walk::Call(const Body& body, std::vector<Item> arguments,
                             const std::vector<ValueId>& values) {
  if (arguments.size() != body.inputs.size()) {
    Refuse("its subgraph takes ", body.inputs.size(), " inputs; expected ", arguments.size());
  }
  CountWork(1 + (arguments.size() + values.size()) / 4);
  for (size_t i = 0; i < arguments.size(); ++i) Set(body.inputs[i], std::move(arguments[i]));
  const Node* caller = current_;
  Compute(body, values);
  current_ = caller;
  builder_.SetNode(caller->name);
  std::vector<Item> results;
  results.reserve(values.size());
  for (const ValueId id : values) results.push_back(Get(id));
  return results;
}

const std::vector<const Node*>& Walk::Schedule(const Body& body,
                                               const std::vector<ValueId>& values) {
  const auto [entry, is_new] = schedules_.try_emplace({&body, values});
  if (!is_new) return entry->second;
  entry->second = NodesFor(body, values);
  for (const ValueId id : values) NoteUse(id, Use::kAsItIs);
  for (const Node* node : entry->second) {
    const Use use = CastsToFloat(*node) ? Use::kCastToFloat : Use::kAsItIs;
    for (const ValueId id : node->inputs) NoteUse(id, use);
    for (const ValueId id : node->captures) NoteUse(id, Use::kAsItIs);
  }
  return entry->second;
}

void Walk::NoteUse(ValueId id, Use use) {
  if (id != kNoValue) uses_[id] = std::max(uses_[id], use);
}

void Walk::CountWork(int64_t steps) {
  work_ += steps;
  if (work_ > kMaxUnrolledNodes) {
    throw LimitError(absl::StrCat("with its loops unrolled the model has more than ",
                                  kMaxUnrolledNodes, " nodes; send shorter chunks"));
  }
}

void Walk::LowerNode(const Node& node) {
  current_ = &node;
  builder_.SetNode(node.name);
  CountWork(1 + (node.inputs.size() + node.outputs.size()) / 8);
  Outputs outputs = LoweringOf(node)(Op(*this, node));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (UseOf(node.outputs[i]) == Use::kNone) continue;
    if (i >= outputs.items.size()) Refuse("it has no output ", i);
    if (const auto* tensor = std::get_if<Expr>(&outputs.items[i])) CheckShape(tensor->shape());
    Set(node.outputs[i], std::move(outputs.items[i]));
    producers_[node.outputs[i]] = &node;
  }
}

}  // namespace runnel
