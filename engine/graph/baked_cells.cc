#include "engine/graph/baked_cells.h"

#include <algorithm>
#include <initializer_list>
#include <set>

#include "engine/graph/sort.h"

namespace runnel {
namespace {

bool IsAmong(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

bool IsCopy(const Node& node) {
  return IsAmong(node, {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Cast", "Transpose"});
}
bool IsView(const Node& node) {
  return IsCopy(node) || IsAmong(node, {"Split", "Slice", "Gather"});
}
bool IsProduct(const Node& node) { return IsAmong(node, {"MatMul", "Gemm", "Conv"}); }

// One input of one node.
struct Read {
  Node* node;
  size_t index;

  ValueId& value() const { return node->inputs[index]; }
  bool operator==(const Read&) const = default;
};

// One tensor of a cell's state. The node's output is its new value.
struct BakedState {
  const char* name;
  Node* end;
  std::vector<Read> reads;
};

struct BakedCell {
  std::vector<BakedState> state;
  bool incomplete = false;
  bool if_zero = false;
};

// The forms that it knows, with S a constant, g a gate and n anything that depends on data:
//
//   c = g * S + n, h = g * tanh(c)       an LSTM
//   h = g * S + n, or (S - n) * g + n    a GRU; without a gate, a linear recurrence
//   h = tanh(n + S * R)                  a plain cell
class Matcher {
 public:
  explicit Matcher(Graph& graph)
      : graph_(graph),
        is_data_(graph.constants.size()),
        producers_(graph.constants.size()),
        readers_(graph.constants.size()) {
    for (const ValueId id : graph.body.inputs) is_data_[id] = true;
    for (Node& node : graph.body.nodes) {
      bool reads_data = !node.captures.empty();
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] == kNoValue) continue;
        readers_[node.inputs[i]].push_back({&node, i});
        reads_data |= is_data_[node.inputs[i]];
      }
      for (const ValueId id : node.outputs) {
        if (id == kNoValue) continue;
        producers_[id] = &node;
        is_data_[id] = reads_data && !IsAmong(node, {"Shape", "Size"});
      }
    }
  }

  std::vector<BakedCell> Run() {
    std::vector<BakedCell> cells;
    for (Node& node : graph_.body.nodes) {
      if (node.outputs.size() != 1 || !IsData(node.outputs[0])) continue;
      std::optional<BakedCell> cell = IsBinary(&node, "Add")            ? Update(node)
                                      : IsAmong(node, {"Tanh", "Relu"}) ? PlainCell(node)
                                                                        : std::nullopt;
      if (!cell) continue;
      for (const BakedState& state : cell->state) {
        if (!cell->incomplete) taken_.insert(taken_.end(), state.reads.begin(), state.reads.end());
      }
      if (!IsContinued(*cell)) cells.push_back(*std::move(cell));
    }
    // Part of a whole cell, such as a peephole, may look like a cell of its own.
    std::erase_if(cells, [&](const BakedCell& cell) {
      return cell.incomplete && std::ranges::any_of(cell.state, [&](const BakedState& state) {
               return std::ranges::count(taken_, state.reads.front()) > 0;
             });
    });
    for (BakedCell& cell : cells) {
      cell.incomplete = cell.incomplete || !std::ranges::all_of(cell.state, [&](const auto& state) {
                          return HasAllReads(state);
                        });
    }
    return cells;
  }

 private:
  bool IsData(ValueId id) const { return id != kNoValue && is_data_[id]; }
  // What a product makes of a constant is no state, though it may come from some.
  bool IsConstant(ValueId id) const {
    if (id == kNoValue || is_data_[id]) return false;
    const Node* node = Source(id);
    return node == nullptr || !(IsProduct(*node) || node->op == "Add");
  }
  // A constant that is not worked out, as a mask is.
  bool IsStored(ValueId id) const {
    const Node* node = Source(id);
    return IsConstant(id) &&
           (node == nullptr || IsAmong(*node, {"Constant", "ConstantOfShape", "Expand"}));
  }
  static bool IsBinary(const Node* node, std::string_view op) {
    return node != nullptr && node->op == op && node->inputs.size() == 2 &&
           node->outputs.size() == 1 && node->outputs[0] != kNoValue;
  }

  // The node that computes the value, past any that only move it.
  Node* Source(ValueId id) const {
    Node* node = id == kNoValue ? nullptr : producers_[id];
    while (node != nullptr && IsView(*node) && !node->inputs.empty()) {
      node = node->inputs[0] == kNoValue ? nullptr : producers_[node->inputs[0]];
    }
    return node;
  }

  // The reads of the value and of its copies, other than those copies.
  std::vector<Read> Users(ValueId id) const {
    std::vector<Read> users;
    for (std::vector<ValueId> pending = {id}; !pending.empty();) {
      const ValueId next = pending.back();
      pending.pop_back();
      if (next == kNoValue) continue;
      for (const Read& read : readers_[next]) {
        if (IsCopy(*read.node) && read.index == 0 && read.node->outputs.size() == 1) {
          pending.push_back(read.node->outputs[0]);
        } else {
          users.push_back(read);
        }
      }
    }
    return users;
  }

  bool IsGate(ValueId id) const {
    const Node* node = Source(id);
    if (IsBinary(node, "Sub") && IsConstant(node->inputs[0])) node = Source(node->inputs[1]);
    return IsData(id) && node != nullptr && IsAmong(*node, {"Sigmoid", "HardSigmoid"});
  }

  // In gate * S, the read of S.
  std::optional<Read> GatedConstant(Node* product) const {
    if (!IsBinary(product, "Mul")) return std::nullopt;
    for (const size_t i : {0, 1}) {
      if (!IsGate(product->inputs[1 - i])) continue;
      if (IsConstant(product->inputs[i])) return Read{product, i};
    }
    return std::nullopt;
  }

  // In (S - n) * gate + n, the read of S.
  std::optional<Read> GatedDifference(Node* product, ValueId addend) const {
    if (!IsBinary(product, "Mul")) return std::nullopt;
    for (const size_t i : {0, 1}) {
      Node* difference = Source(product->inputs[i]);
      if (!IsGate(product->inputs[1 - i]) || !IsBinary(difference, "Sub")) continue;
      for (const size_t k : {0, 1}) {
        if (IsConstant(difference->inputs[k]) && difference->inputs[1 - k] == addend) {
          return Read{difference, k};
        }
      }
    }
    return std::nullopt;
  }

  // The reads of constants by the products that `end` sums, and by peepholes if `c` is given.
  void FindRecurrentReads(Node& end, BakedState& h, BakedState* c) const {
    std::set<const Node*> seen;
    for (std::vector<Node*> pending = {&end}; !pending.empty();) {
      Node* node = pending.back();
      pending.pop_back();
      if (node == nullptr || node->inputs.empty() || !seen.insert(node).second) continue;
      if (IsProduct(*node)) {
        const size_t known = h.reads.size();
        AddReadsOfProduct(*node, h);
        // A reset gate has products of its own.
        for (size_t i = known; i < h.reads.size(); ++i) {
          if (h.reads[i].node->op == "Mul") pending.push_back(h.reads[i].node);
        }
      } else if (IsAmong(*node, {"Add", "Sub", "Mul"})) {
        for (size_t i = 0; i < node->inputs.size(); ++i) {
          const Read read{node, i};
          const bool is_peephole = c != nullptr && node->op == "Mul" && !IsData(node->outputs[0]) &&
                                   read.value() == c->reads.front().value();
          if (is_peephole) c->reads.push_back(read);
          pending.push_back(Source(read.value()));
        }
      } else if (IsAmong(*node, {"Sigmoid", "HardSigmoid", "Tanh", "Relu", "LayerNormalization"})) {
        pending.push_back(Source(node->inputs[0]));
      }
    }
  }

  // It may read S itself, S behind a reset gate, or either joined to the cell's input.
  void AddReadsOfProduct(Node& product, BakedState& h) const {
    std::vector<Read> operands = {{&product, 0}};
    if (Node* joined = Source(product.inputs[0]);
        IsData(product.inputs[0]) && joined != nullptr && joined->op == "Concat") {
      operands.clear();
      for (size_t i = 0; i < joined->inputs.size(); ++i) operands.push_back({joined, i});
    }
    for (const Read& operand : operands) {
      const std::optional<Read> read =
          IsConstant(operand.value()) ? operand : GatedConstant(Source(operand.value()));
      if (read && std::ranges::count(h.reads, *read) == 0) h.reads.push_back(*read);
    }
  }

  // In gate * tanh(c), the product.
  Node* OutputOfLstm(const Node& c) const {
    for (const Read& squashed : Users(c.outputs[0])) {
      if (squashed.node->op != "Tanh" || squashed.node->outputs.empty()) continue;
      for (const auto& [product, index] : Users(squashed.node->outputs[0])) {
        if (IsBinary(product, "Mul") && IsGate(product->inputs[1 - index])) return product;
      }
    }
    return nullptr;
  }

  std::optional<BakedCell> Update(Node& sum) const {
    for (const size_t i : {0, 1}) {
      if (!IsData(sum.inputs[1 - i])) continue;
      Node* product = Source(sum.inputs[i]);
      std::optional<Read> kept = GatedConstant(product);
      if (!kept) kept = GatedDifference(product, sum.inputs[1 - i]);
      if (kept) return GatedCell(sum, *kept);
    }
    for (const size_t i : {0, 1}) {
      Node* product = Source(sum.inputs[i]);
      if (!IsData(sum.inputs[1 - i]) || !IsBinary(product, "Mul")) continue;
      BakedCell cell{.incomplete = true, .if_zero = true};
      for (const size_t k : {0, 1}) {
        if (IsStored(product->inputs[k])) cell.state.push_back({"h", &sum, {{product, k}}});
      }
      if (!cell.state.empty()) return cell;
    }
    return std::nullopt;
  }

  // Whether a candidate, tanh(n + g * S), goes into the sum.
  bool HasResetGate(const Node& sum) const {
    std::vector<const Node*> terms = {&sum};
    for (size_t i = 0; i < terms.size() && i < kMostTerms; ++i) {
      if (terms[i] == nullptr || !IsAmong(*terms[i], {"Add", "Sub", "Mul", "Tanh"})) continue;
      const Node* inner = terms[i]->op == "Tanh" && !terms[i]->inputs.empty()
                              ? Source(terms[i]->inputs[0])
                              : nullptr;
      if (IsBinary(inner, "Add") &&
          (GatedConstant(Source(inner->inputs[0])) || GatedConstant(Source(inner->inputs[1])))) {
        return true;
      }
      for (const ValueId id : terms[i]->inputs) terms.push_back(Source(id));
    }
    return false;
  }

  BakedCell GatedCell(Node& sum, Read kept) const {
    if (Node* output = OutputOfLstm(sum)) {
      BakedState h{"h", output};
      BakedState c{"c", &sum, {kept}};
      FindRecurrentReads(*output, h, &c);
      if (h.reads.empty()) return {.state = {c}, .incomplete = true};
      return {.state = {h, c}};
    }
    BakedState h{"h", &sum, {kept}};
    FindRecurrentReads(sum, h, nullptr);
    // A highway layer that blends in a learnt constant differs only in its gates.
    const bool is_lone = h.reads.size() == 1;
    return {.state = {h}, .incomplete = is_lone, .if_zero = is_lone && !HasResetGate(sum)};
  }

  // A layer that adds the product of a learnt embedding has the same form.
  std::optional<BakedCell> PlainCell(Node& activation) const {
    if (activation.inputs.empty()) return std::nullopt;
    BakedState h{"h", &activation};
    std::vector<Node*> terms = {Source(activation.inputs[0])};
    for (size_t i = 0; i < terms.size() && i < kMostTerms; ++i) {
      if (IsBinary(terms[i], "Add")) {
        for (const ValueId id : terms[i]->inputs) terms.push_back(Source(id));
      } else if (terms[i] != nullptr && IsProduct(*terms[i]) && !terms[i]->inputs.empty()) {
        AddReadsOfProduct(*terms[i], h);
      }
    }
    if (h.reads.empty() || IsCandidate(activation)) return std::nullopt;
    return BakedCell{.state = {h}, .if_zero = true};
  }

  // Whether a gate weighs it, as in a GRU or an LSTM.
  bool IsCandidate(const Node& activation) const {
    return std::ranges::any_of(Users(activation.outputs[0]), [&](const Read& user) {
      return IsBinary(user.node, "Sub") ||
             (IsBinary(user.node, "Mul") && IsGate(user.node->inputs[1 - user.index]));
    });
  }

  // Whether a later step takes the new state as this one took the constant, so that the file holds
  // a whole window.
  bool IsContinued(const BakedCell& cell) const {
    const BakedState& state = cell.state.front();
    const auto by_product =
        std::ranges::find_if(state.reads, [](Read read) { return IsProduct(*read.node); });
    const Read start = by_product != state.reads.end() ? *by_product : state.reads.front();
    return std::ranges::any_of(Users(state.end->outputs[0]), [&](const Read& user) {
      const Node& node = *user.node;
      if (node.op != start.node->op || node.inputs.size() < 2) return false;
      if (IsProduct(node)) return Origin(node.inputs[1]) == Origin(start.node->inputs[1]);
      if (!IsBinary(&node, "Mul")) return user.index == start.index;
      return std::ranges::any_of(Users(node.outputs[0]), [&](const Read& sum) {
        return IsBinary(sum.node, "Add") && IsData(sum.node->inputs[1 - sum.index]);
      });
    });
  }

  ValueId Origin(ValueId id) const {
    while (id != kNoValue && producers_[id] != nullptr && IsCopy(*producers_[id]) &&
           !producers_[id]->inputs.empty()) {
      id = producers_[id]->inputs[0];
    }
    return id;
  }

  // Whether the reads are of one constant, which nothing reads but cells.
  bool HasAllReads(const BakedState& state) const {
    const ValueId start = state.reads.front().value();
    return std::ranges::all_of(state.reads,
                               [&](Read read) { return Origin(read.value()) == Origin(start); }) &&
           std::ranges::all_of(readers_[start], [&](const Read& read) {
             return IsCopy(*read.node) || read.node->op == "Shape" ||
                    std::ranges::count(taken_, read) > 0;
           });
  }

  static constexpr size_t kMostTerms = 16;

  Graph& graph_;
  std::vector<bool> is_data_;
  std::vector<Node*> producers_;
  std::vector<std::vector<Read>> readers_;
  std::vector<Read> taken_;
};

ValueId NewValue(Graph& graph) {
  graph.constants.emplace_back();
  return static_cast<ValueId>(graph.constants.size() - 1);
}

}  // namespace

void MarkBakedCells(Graph& graph) {
  std::vector<Node> marks;
  for (const BakedCell& cell : Matcher(graph).Run()) {
    for (const BakedState& state : cell.state) {
      const ValueId start = NewValue(graph);
      Node mark{.name = cell.state.back().end->name,
                .op = std::string(kStateStart),
                .inputs = {state.reads.front().value()},
                .outputs = {start},
                .attributes = {{"state", std::string(state.name)},
                               {"incomplete", int64_t{cell.incomplete}},
                               {"if_zero", int64_t{cell.if_zero}}}};
      marks.push_back(mark);
      for (const Read& read : state.reads) read.value() = start;
      mark.op = kStateEnd;
      mark.outputs = state.end->outputs;
      state.end->outputs = {NewValue(graph)};
      mark.inputs = {state.end->outputs[0], start};
      marks.push_back(std::move(mark));
    }
  }
  if (marks.empty()) return;
  std::ranges::move(marks, std::back_inserter(graph.body.nodes));
  SortNodes(graph.body);
}

}  // namespace runnel
