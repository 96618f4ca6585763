#include "engine/analysis/reach.h"

#include <absl/strings/match.h>

#include <array>
#include <optional>
#include <set>

#include "engine/analysis/dataflow.h"
#include "engine/supervisor.h"

namespace runnel {
namespace {

// Exporters mask a score by adding this or less, and its exponential is then zero.
constexpr float kLeastMask = -1e4F;

std::set<std::string> QuantisingNodes(const Graph& graph) {
  std::set<std::string> names;
  ForEachNode(graph.body, [&](const Node& node) {
    if (absl::StrContains(node.op, "DynamicQuantize")) names.insert(node.name);
  });
  return names;
}

}  // namespace

class ReachFinder {
 public:
  ReachFinder(const Specialiser& model, Reaches& reaches)
      : reaches_(reaches), slots_(reaches.slots_), quantising_(QuantisingNodes(*model.graph)) {}

  void Follow(const Operation& operation) {
    StopIfAsked();
    mixes_ = false;
    first_operand_ = INT32_MAX;
    std::visit([&](const auto& primitive) { Fill(primitive, operation); }, operation.primitive);
    if (std::holds_alternative<Reduce>(operation.primitive) &&
        quantising_.contains(operation.node)) {
      if (reaches_.shared_scale_.empty() && first_operand_ < INT32_MAX) {
        reaches_.shared_scale_ = operation.node;
      }
      Spread({}, operation.outputs[0], 0, operation.outputs[0].size());
      return;
    }
    if (!mixes_) return;
    int32_t first_result = INT32_MAX;
    for (const Slots& output : operation.outputs) {
      for (int64_t i = 0; i < output.size(); ++i) {
        const Reach& result = slots_[output[i]];
        if (result.HasSteps()) first_result = std::min(first_result, result.latest);
      }
    }
    reaches_.mixings_.push_back({&operation, first_operand_, first_result});
  }

 private:
  void Add(Reach& sum, const Reach& operand) {
    if (!operand.HasSteps()) return;
    mixes_ |= sum.HasSteps() && sum.latest != operand.latest;
    first_operand_ = std::min(first_operand_, operand.latest);
    sum.Include(operand);
  }
  void AddProduct(Reach& sum, Slot a, Slot b) {
    if (slots_[a].constant == 0 || slots_[b].constant == 0) return;
    Add(sum, slots_[a]);
    Add(sum, slots_[b]);
  }
  void AddRun(Reach& sum, const Slots& slots, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count && !slots.empty(); ++i) Add(sum, slots_[slots[first + i]]);
  }
  void Spread(const Reach& reach, const Slots& slots, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count && !slots.empty(); ++i) slots_[slots[first + i]] = reach;
  }

  // For a primitive with no rule of its own, each result depends on every operand.
  template <class Other>
  void Fill(const Other& /*primitive*/, const Operation& operation) {
    Reach all;
    for (const Slots* operand : Operands(operation.primitive)) {
      AddRun(all, *operand, 0, operand->size());
    }
    for (const Slots& output : operation.outputs) Spread(all, output, 0, output.size());
  }

  void Fill(const Input& /*input*/, const Operation& /*operation*/) {}

  void Fill(const Literal& literal, const Operation& operation) {
    const Slots& output = operation.outputs[0];
    for (int64_t i = 0; i < output.size(); ++i) slots_[output[i]].constant = (*literal.values)[i];
  }

  Reach MapElement(const Map& map, int64_t i) {
    const MapOp op = map.code.front().op;
    std::array<Reach, 3> in;
    bool is_constant = true;
    for (size_t k = 0; k < map.operands.size(); ++k) {
      in[k] = slots_[map.operands[k][i]];
      is_constant &= in[k].IsConstant();
    }
    if (is_constant) {
      return {.constant = Evaluate(op, in[0].constant, in[1].constant, in[2].constant)};
    }
    // One number for a whole tensor is an offset, not a mask.
    const auto is_mask = [&](int k) {
      return in[k].constant <= kLeastMask && !map.operands[k].IsRepeat();
    };
    if (op == MapOp::kWhere && in[0].IsConstant()) return in[in[0].constant != 0 ? 1 : 2];
    if ((op == MapOp::kMul || op == MapOp::kDiv) && in[0].constant == 0) return in[0];
    if (op == MapOp::kMul && in[1].constant == 0) return in[1];
    if ((op == MapOp::kAdd || op == MapOp::kSub) && is_mask(0)) return in[0];
    if (op == MapOp::kAdd && is_mask(1)) return in[1];
    if (op == MapOp::kSub && -in[1].constant <= kLeastMask && !map.operands[1].IsRepeat()) {
      return {.constant = -in[1].constant};
    }
    Reach reach;
    for (const Reach& operand : in) Add(reach, operand);
    return reach;
  }

  void Fill(const Map& map, const Operation& operation) {
    const Slots& output = operation.outputs[0];
    for (int64_t i = 0; i < output.size(); ++i) slots_[output[i]] = MapElement(map, i);
  }

  void Fill(const Reduce& reduce, const Operation& operation) {
    const Slots& output = operation.outputs[0];
    for (int64_t i = 0; i < output.size(); ++i) {
      Reach sum;
      for (int64_t j = 0; j < std::ssize(reduce.a.columns); ++j) {
        if (reduce.b) {
          AddProduct(sum, reduce.a.at(i, j), reduce.b->at(i, j));
        } else {
          Add(sum, slots_[reduce.a.at(i, j)]);
        }
      }
      slots_[output[i]] = sum;
    }
  }

  // A triangle of weights makes a running sum, so a row of several steps heeds their zeros.
  void FillMixedRow(const Product& product, const LoadedMatrix& weights, int64_t row,
                    const Slots& output) {
    const auto operand = [&](int64_t k) -> const Reach& { return slots_[product.a.at(row, k)]; };
    std::vector<int64_t> from_first;
    for (int64_t k = 0; k < std::ssize(product.a.columns); ++k) {
      if (operand(k).HasSteps()) from_first.push_back(k);
    }
    std::vector<int64_t> from_last = from_first;
    std::ranges::sort(from_first, {}, [&](int64_t k) { return operand(k).earliest; });
    std::ranges::sort(from_last, std::greater(), [&](int64_t k) { return operand(k).latest; });
    for (int64_t column = 0; column < product.weights.columns; ++column) {
      const auto counts = [&](int64_t k) { return weights.at(k, column) != 0; };
      Reach& result = slots_[output[row * product.weights.columns + column]];
      const auto first = std::ranges::find_if(from_first, counts);
      if (first == from_first.end()) continue;
      result.earliest = operand(*first).earliest;
      result.latest = operand(*std::ranges::find_if(from_last, counts)).latest;
    }
  }

  // Only a product whose one row holds all of time can hide a triangle. In a convolution, a tap of
  // zeros is taken as a tap.
  void Fill(const Product& product, const Operation& operation) {
    const int64_t columns = product.weights.columns;
    std::optional<LoadedMatrix> weights;
    for (int64_t row = 0; row < std::ssize(product.a.rows); ++row) {
      Reach sum;
      int32_t least = INT32_MAX;
      for (int64_t k = 0; k < std::ssize(product.a.columns); ++k) {
        const Reach& operand = slots_[product.a.at(row, k)];
        Add(sum, operand);
        if (operand.HasSteps()) least = std::min(least, operand.latest);
      }
      if (least == 0 && sum.latest > 0 && sum.latest == reaches_.steps_ - 1) {
        if (!weights) weights.emplace(product.weights);
        FillMixedRow(product, *weights, row, operation.outputs[0]);
      } else {
        Spread(sum, operation.outputs[0], row * columns, columns);
      }
    }
  }

  void Fill(const DataProduct& p, const Operation& operation) {
    for (int64_t i = 0; i < p.count * p.m; ++i) {
      for (int64_t j = 0; j < p.n; ++j) {
        Reach sum;
        const int64_t matrix = i / p.m * p.k * p.n;
        for (int64_t k = 0; k < p.k; ++k)
          AddProduct(sum, p.a[i * p.k + k], p.b[matrix + k * p.n + j]);
        slots_[operation.outputs[0][i * p.n + j]] = sum;
      }
    }
  }

  void Fill(const Recurrence& layer, const Operation& operation) {
    for (int64_t row = 0; row < layer.batch; ++row) {
      Reach state;
      AddRun(state, layer.h, row * layer.hidden, layer.hidden);
      AddRun(state, layer.c, row * layer.hidden, layer.hidden);
      for (int64_t turn = 0; turn < layer.steps; ++turn) {
        const int64_t at = (layer.reverse ? layer.steps - 1 - turn : turn) * layer.batch + row;
        AddRun(state, layer.x, at * layer.width, layer.width);
        Spread(state, operation.outputs[0], at * layer.hidden, layer.hidden);
      }
      Spread(state, operation.outputs[1], row * layer.hidden, layer.hidden);
    }
  }

  void Fill(const Lookup& lookup, const Operation& operation) {
    Reach table;
    for (const Slots* operand : Operands(operation.primitive)) {
      if (operand != &lookup.index) AddRun(table, *operand, 0, operand->size());
    }
    for (int64_t i = 0; i < lookup.index.size(); ++i) {
      Reach row = table;
      AddRun(row, lookup.index, i, 1);
      Spread(row, operation.outputs[0], i * lookup.width, lookup.width);
    }
  }

  void Fill(const Scatter& scatter, const Operation& operation) {
    Reach updates;
    AddRun(updates, scatter.index, 0, scatter.index.size());
    AddRun(updates, scatter.updates, 0, scatter.updates.size());
    for (int64_t i = 0; i < scatter.table.size(); ++i) {
      Reach element = updates;
      AddRun(element, scatter.table, i, 1);
      Spread(element, operation.outputs[0], i, 1);
    }
  }

  void Fill(const TopK& top, const Operation& operation) {
    for (int64_t row = 0; row < top.x.size() / top.length; ++row) {
      Reach all;
      AddRun(all, top.x, row * top.length, top.length);
      for (const Slots& output : operation.outputs) Spread(all, output, row * top.k, top.k);
    }
  }

  Reaches& reaches_;
  std::vector<Reach>& slots_;
  const std::set<std::string> quantising_;
  // Of the operation at hand.
  bool mixes_ = false;
  int32_t first_operand_ = 0;
};

Reaches::Reaches(const Specialiser& model, const Program& program, const AxisGroup& time)
    : program_(program), slots_(SlotCount(program)) {
  std::vector<std::pair<const Port*, int>> axes;
  for (const auto [input, axis] : time) {
    const Port* port = FindPort(program.inputs, model.inputs[input].name);
    if (port == nullptr) continue;
    axes.emplace_back(port, axis);
    steps_ = std::max(steps_, port->shape[axis]);
  }
  for (const auto& [port, axis] : axes) {
    const int64_t size = port->shape[axis];
    const int64_t inner = ElementCount(std::span(port->shape).subspan(axis + 1));
    for (int64_t i = 0; i < port->slots.size(); ++i) {
      const auto step = static_cast<int32_t>(i / inner % size * steps_ / size);
      slots_[port->slots[i]] = {.earliest = step, .latest = step};
    }
  }
  Follow(model);
}

bool Reaches::Advances(const Specialiser& model, const std::vector<StatePair>& pairs) const {
  Reaches next = *this;
  for (const StatePair& pair : pairs) {
    const Slots& input = FindPort(program_.inputs, pair.input)->slots;
    const Port* output = FindPort(program_.outputs, pair.output);
    if (output == nullptr || output->slots.size() != input.size()) return false;
    for (int64_t i = 0; i < input.size(); ++i) {
      next.slots_[input[i]].Include(slots_[output->slots[i]]);
    }
  }
  next.Follow(model);
  return !std::ranges::equal(slots_, next.slots_, [](const Reach& now, const Reach& then) {
    return !now.HasSteps() || then.latest <= now.latest;
  });
}

void Reaches::Follow(const Specialiser& model) {
  ReachFinder finder(model, *this);
  // What only a check needs, such as that all indices are in range, changes no answer.
  std::vector<const Slots*> outputs;
  outputs.reserve(program_.outputs.size());
  for (const Port& output : program_.outputs) outputs.push_back(&output.slots);
  const std::vector<bool> is_needed = OperationsBehind(program_, outputs);
  for (size_t i = 0; i < is_needed.size(); ++i) {
    if (is_needed[i]) finder.Follow(program_.operations[i]);
  }
}

Reach Reaches::Of(const Slots& slots) const {
  Reach all;
  for (int64_t i = 0; i < slots.size(); ++i) all.Include(slots_[slots[i]]);
  return all;
}

}  // namespace runnel
