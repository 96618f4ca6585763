#include "engine/ops/walk.h"

#include <algorithm>

#include "engine/graph/attributes.h"
#include "engine/graph/baked_cells.h"
#include "engine/graph/limits.h"
#include "engine/ops/history.h"
#include "engine/ops/ragged.h"
#include "engine/ops/table.h"
#include "engine/overloaded.h"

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

Walk::Scope::Scope(Walk& walk, Builder& builder, std::vector<Expr>& captured)
    : walk_(walk), builder_(builder), captured_(captured), caller_(walk.current_) {
  walk.scopes_.push_back(this);
}

Walk::Scope::~Scope() {
  walk_.scopes_.pop_back();
  walk_.current_ = caller_;
}

Walk::Walk(const Graph& graph, Builder& builder, Purpose purpose, std::optional<int64_t> most_trips)
    : graph_(graph),
      builder_(builder),
      purpose_(purpose),
      most_trips_(most_trips),
      random_(builder),
      items_(graph.constants.size()),
      producers_(graph.constants.size()),
      uses_(graph.constants.size(), Use::kNone) {}

RandomSource& Walk::random() {
  if (!scopes_.empty()) Refuse("a subprogram cannot draw random numbers");
  return random_;
}

Expr Walk::ImportAt(const Expr& x, size_t depth) const {
  Builder& builder = BuilderAt(depth);
  if (depth == 0 || x.IsConstant() || &x.builder() == &builder) return {builder, x};
  Scope& scope = *scopes_[depth - 1];
  const Expr outer = ImportAt(x, depth - 1);
  const auto known = std::ranges::find_if(scope.captured_, [&](const Expr& other) {
    return other.type() == outer.type() && other.slots() == outer.slots();
  });
  const auto index = known - scope.captured_.begin();
  if (known == scope.captured_.end()) {
    scope.captured_.push_back(outer);
    scope.inputs_.push_back(builder.AddInput("captured", x.type(), x.shape()));
  }
  return Expr(builder, scope.inputs_[index]).Reshape(x.shape());
}

Item Walk::Import(Item item) const {
  if (scopes_.empty()) return item;
  const auto bring_in = [&](Expr& x) { x = ImportAt(x, scopes_.size()); };
  std::visit(Overloaded{bring_in, [&](Sequence& all) { std::ranges::for_each(all, bring_in); },
                        [&](Ragged& ragged) {
                          if (&ragged.padded.builder() != &builder()) ragged.before = nullptr;
                          bring_in(ragged.padded);
                          bring_in(ragged.length);
                        }},
             item);
  return item;
}

Item Walk::Get(ValueId id) const {
  if (IsWeight(id)) return Expr(builder(), *graph_.constants[id]);
  if (!items_[id]) Refuse("it reads a value that is not computed");
  // A sequence is copied whole at each read.
  if (const auto* sequence = std::get_if<Sequence>(&*items_[id])) {
    ReserveExprs(builder(), std::ssize(*sequence));
  }
  return Import(*items_[id]);
}

void Walk::Compute(const Body& body, const std::vector<ValueId>& values) {
  for (const Node* node : NodesToLower(body, values)) LowerNode(*node);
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
  builder().SetNode(caller->name);
  std::vector<Item> results;
  results.reserve(values.size());
  for (const ValueId id : values) results.push_back(Get(id));
  return results;
}

const std::vector<const Node*>& Walk::NodesToLower(const Body& body,
                                                   const std::vector<ValueId>& values) {
  const auto [entry, is_new] = nodes_to_lower_.try_emplace({&body, values});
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
  builder().SetNode(node.name);
  CountWork(1 + (node.inputs.size() + node.outputs.size()) / 8);
  const Op op(*this, node);
  const bool reads_ragged = std::ranges::any_of(node.inputs, [&](ValueId id) {
    return id != kNoValue && items_[id] && std::holds_alternative<Ragged>(*items_[id]);
  });
  std::optional<Outputs> on_ragged = reads_ragged ? LowerOnRagged(op) : std::nullopt;
  Outputs outputs = on_ragged ? *std::move(on_ragged) : LoweringOf(node)(op);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (UseOf(node.outputs[i]) == Use::kNone) continue;
    if (i >= outputs.items.size()) Refuse("it has no output ", i);
    if (const auto* tensor = std::get_if<Expr>(&outputs.items[i])) CheckShape(tensor->shape());
    Set(node.outputs[i], std::move(outputs.items[i]));
    producers_[node.outputs[i]] = &node;
  }
}

}  // namespace runnel
