#include "engine/passes/missing_values.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/passes/optimise.h"

namespace runnel {
namespace {

using Blocks = std::vector<int>;
// By block.
using Marks = std::vector<bool>;

bool AnyMarked(const Blocks& blocks, const Marks& marks) {
  return std::ranges::any_of(blocks, [&](int block) { return marks[block]; });
}

std::optional<MapOp> OpOf(const Operation& operation) {
  const Map* map = std::get_if<Map>(&operation.primitive);
  return map != nullptr ? std::optional(map->code[0].op) : std::nullopt;
}

bool TestsForNan(const Operation& operation) {
  if (OpOf(operation) != MapOp::kEqual) return false;
  const std::vector<Slots>& operands = std::get<Map>(operation.primitive).operands;
  return operands[0] == operands[1];
}

// Which blocks each operation of a program reads and fills.
struct Wiring {
  struct Ends {
    std::vector<Blocks> operands;
    Blocks outputs;
  };

  explicit Wiring(const Program& program) : past_layers(program.blocks.size()) {
    for (const Operation& operation : program.operations) {
      Ends& each = ends.emplace_back();
      for (const Slots* operand : Operands(operation.primitive)) {
        each.operands.push_back(program.BlocksOf(*operand));
      }
      for (const Slots& output : operation.outputs) {
        if (!output.empty()) each.outputs.push_back(program.BlockOf(output.low()));
      }
      const auto* reduce = std::get_if<Reduce>(&operation.primitive);
      const bool is_plain = each.operands.empty() || OpOf(operation) || (reduce && !reduce->b);
      for (const int block : each.outputs)
        past_layers[block] = !is_plain || Reads(each, past_layers);
      const bool selects =
          OpOf(operation) == MapOp::kWhere || std::holds_alternative<While>(operation.primitive);
      masks.push_back(selects && !AnyMarked(each.operands[0], past_layers));
    }
  }

  static bool Reads(const Ends& each, const Marks& marks) {
    return std::ranges::any_of(each.operands,
                               [&](const Blocks& blocks) { return AnyMarked(blocks, marks); });
  }

  // By operation. A mask is a Where or a While whose condition follows from the inputs with no
  // layer between.
  std::vector<Ends> ends;
  std::vector<bool> masks;
  // What comes of a product, a cell or any other layer.
  Marks past_layers;
};

// Whether the program tests the input in `block` for NaN, or puts something else in its place.
bool IsMasked(const Program& program, const Wiring& wiring, int block) {
  Marks reached(wiring.past_layers.size());
  // A Where on a reduction, as in a quantiser's scale, replaces no element of the input.
  Marks by_maps(reached.size());
  reached[block] = by_maps[block] = true;
  for (size_t i = 0; i < wiring.ends.size(); ++i) {
    const Wiring::Ends& ends = wiring.ends[i];
    if (!Wiring::Reads(ends, reached)) continue;
    for (const int output : ends.outputs) reached[output] = true;
    if (AnyMarked(ends.outputs, wiring.past_layers)) continue;
    if (TestsForNan(program.operations[i])) return true;
    if (!OpOf(program.operations[i]) || !Wiring::Reads(ends, by_maps)) continue;
    by_maps[ends.outputs[0]] = true;
    for (int side = 1; side <= 2 && wiring.masks[i]; ++side) {
      if (AnyMarked(ends.operands[side], by_maps) && !AnyMarked(ends.operands[3 - side], reached)) {
        return true;
      }
    }
  }
  return false;
}

// What may yet reach a mask, or a comparison that steers one.
Marks BeforeMasks(const Program& program, const Wiring& wiring) {
  Marks before(wiring.past_layers.size());
  for (size_t i = wiring.ends.size(); i-- > 0;) {
    const Wiring::Ends& ends = wiring.ends[i];
    const std::optional<MapOp> op = OpOf(program.operations[i]);
    const bool tests = op && IsComparison(*op) && !AnyMarked(ends.outputs, wiring.past_layers);
    if (!wiring.masks[i] && !tests && !AnyMarked(ends.outputs, before)) continue;
    for (const Blocks& blocks : ends.operands) {
      for (const int block : blocks) before[block] = true;
    }
  }
  return before;
}

// Computes, beside each value that one input reaches, a flag: 1 if no missing element went into it.
// Most maps only hand their operand's flags on, which costs nothing.
class MissingTracer {
 public:
  MissingTracer(Builder& builder, const Wiring& wiring, const Marks& before_masks)
      : builder_(builder),
        wiring_(wiring),
        before_masks_(before_masks),
        one_(builder.SlotsOf(Value::Scalar(1))[0]),
        flags_(before_masks.size()),
        flagged_(before_masks.size()),
        inexact_(before_masks.size()) {}

  // A scalar: whether all that is missing in `input` is masked.
  Value Trace(const Port& input) {
    const Value x(input.type, {input.slots.size()}, input.slots);
    const Value zeros = Apply(builder_, MapOp::kSub, {x, x});
    SetFlags(input.slots, Apply(builder_, MapOp::kEqual, {zeros, Value::Scalar(0, input.type)}));
    for (size_t i = 0; i < wiring_.ends.size(); ++i) {
      // A copy, since the builder adds to the operations.
      if (Wiring::Reads(wiring_.ends[i], flagged_)) Follow(Operation(program().operations[i]), i);
    }
    for (const Port& output : program().outputs) Demand(output.slots);
    for (const Check& check : program().checks) Demand(Slots::Range(check.ok, 1));
    return AllOf(std::move(demanded_));
  }

 private:
  const Program& program() const { return builder_.program(); }

  void SetFlags(const Slots& output, const Value& flags) {
    if (output.empty()) return;
    const int block = program().BlockOf(output.low());
    flags_[block] = builder_.SlotsOf(Expand(builder_, flags, {output.size()}));
    flagged_[block] = true;
  }

  void AppendFlags(const Slots& slots, std::vector<Slot>& flags) const {
    for (int64_t i = 0; i < slots.size(); ++i) {
      const int block = program().BlockOf(slots[i]);
      flags.push_back(flagged_[block] ? flags_[block][slots[i] - program().blocks[block].first]
                                      : one_);
    }
  }

  bool IsFlagged(const Slots& slots) const {
    return AnyMarked(program().BlocksOf(slots), flagged_);
  }

  Value FlagsOf(const Slots& slots) const {
    std::vector<Slot> flags;
    AppendFlags(slots, flags);
    return {DataType::kBool, {slots.size()}, Slots(std::move(flags))};
  }

  void Demand(const Slots& slots) {
    if (IsFlagged(slots)) AppendFlags(slots, demanded_);
  }

  Value AllOf(std::vector<Slot> flags) {
    std::ranges::sort(flags);
    flags.erase(std::unique(flags.begin(), flags.end()), flags.end());
    std::erase(flags, one_);
    const Shape shape = {std::ssize(flags)};
    return ReduceAxes(builder_, ReduceOp::kMin, {DataType::kBool, shape, Slots(std::move(flags))},
                      {0});
  }

  Value OfAll(std::span<const Slots* const> operands) {
    std::vector<Slot> flags;
    for (const Slots* operand : operands) {
      if (IsFlagged(*operand)) AppendFlags(*operand, flags);
    }
    return AllOf(std::move(flags));
  }

  // `flags` are empty at first.
  Value Both(const Value& flags, const Value& more) {
    return flags.size() == 0 ? more : Apply(builder_, MapOp::kMin, {flags, more});
  }

  Value OfRows(Grid grid) {
    const Shape shape = {std::ssize(grid.rows)};
    grid.source = FlagsOf(grid.source).slots();
    return builder_.Emit(Reduce{ReduceOp::kMin, std::move(grid)}, DataType::kBool, shape);
  }

  Value OfMap(const Map& map) {
    const bool selects = map.code[0].op == MapOp::kWhere;
    Value flags;
    if (selects) {
      const Value condition(DataType::kBool, {map.operands[0].size()}, map.operands[0]);
      flags = Apply(builder_, MapOp::kWhere,
                    {condition, FlagsOf(map.operands[1]), FlagsOf(map.operands[2])});
    }
    for (const Slots& operand : std::span(map.operands).first(selects ? 1 : map.operands.size())) {
      if (IsFlagged(operand)) flags = Both(flags, FlagsOf(operand));
    }
    return flags;
  }

  Value OfResults(const Primitive& primitive) {
    if (const auto* map = std::get_if<Map>(&primitive)) return OfMap(*map);
    if (const auto* reduce = std::get_if<Reduce>(&primitive)) {
      return reduce->b ? Both(OfRows(*reduce->b), OfRows(reduce->a)) : OfRows(reduce->a);
    }
    if (const auto* product = std::get_if<Product>(&primitive)) {
      const Value rows = OfRows(product->a);
      const Shape shape = {rows.size(), product->weights.columns};
      return Reshape(Expand(builder_, Reshape(rows, {rows.size(), 1}), shape),
                     {ElementCount(shape)});
    }
    const std::vector<const Slots*> operands = Operands(primitive);
    const auto* loop = std::get_if<While>(&primitive);
    if (loop == nullptr) return OfAll(operands);
    // What only its body reads does not count if that never runs.
    const Value runs(DataType::kBool, {1}, loop->initial[0]);
    const Value variables = OfAll(std::span(operands).first(loop->body->outputs.size()));
    return Apply(builder_, MapOp::kWhere, {runs, OfAll(operands), variables});
  }

  // Whether a NaN may come out of it as a number, where another runtime would give NaN.
  bool MayHideNan(const Operation& operation, const Wiring::Ends& ends) const {
    if (const auto* reduce = std::get_if<Reduce>(&operation.primitive)) {
      return reduce->op != ReduceOp::kSum;
    }
    const std::optional<MapOp> op = OpOf(operation);
    return !op ||
           ((op == MapOp::kMin || op == MapOp::kMax) && AnyMarked(ends.operands[1], flagged_));
  }

  void Follow(const Operation& operation, size_t index) {
    const Wiring::Ends& ends = wiring_.ends[index];
    const std::optional<MapOp> op = OpOf(operation);
    const bool inexact = Wiring::Reads(ends, inexact_) || MayHideNan(operation, ends);
    if (op && IsComparison(*op) && !inexact) return;
    if (!wiring_.masks[index] && !AnyMarked(ends.outputs, before_masks_)) {
      for (const Slots* operand : Operands(operation.primitive)) Demand(*operand);
      return;
    }
    const Value flags = OfResults(operation.primitive);
    for (const Slots& output : operation.outputs) SetFlags(output, flags);
    for (const int block : ends.outputs) inexact_[block] = inexact;
  }

  Builder& builder_;
  const Wiring& wiring_;
  const Marks& before_masks_;
  const Slot one_;
  // By block.
  std::vector<Slots> flags_;
  Marks flagged_;
  // Where a comparison may not see what was missing, and so does not deal with it.
  Marks inexact_;
  // The flags that must all be set.
  std::vector<Slot> demanded_;
};

}  // namespace

void AdmitMissingValues(Program& program, const std::vector<int>& inputs, int64_t memory_bytes) {
  const auto may_mask = [](const Operation& operation) {
    return OpOf(operation) == MapOp::kWhere || TestsForNan(operation);
  };
  if (inputs.empty() || std::ranges::none_of(program.operations, may_mask)) return;
  Prune(program);
  const Wiring wiring(program);
  const Marks before_masks = BeforeMasks(program, wiring);
  // They go first, since any other failure may be their result.
  std::vector<Check> checks;
  for (const int index : inputs) {
    const Port input = program.inputs[index];
    if (!IsFloat(input.type) || input.slots.empty() ||
        !IsMasked(program, wiring, program.BlockOf(input.slots.low()))) {
      continue;
    }
    Builder builder(memory_bytes, std::move(program));
    builder.SetNode(input.name);
    const Value ok = MissingTracer(builder, wiring, before_masks).Trace(input);
    program = std::move(builder).Finish();
    program.inputs[index].may_be_missing = true;
    if (ok.IsConstant()) continue;
    checks.push_back({ok.slots()[0], absl::StrCat("input '", input.name,
                                                  "' holds a NaN or an infinity that the model "
                                                  "does not mask; expected finite numbers")});
  }
  program.checks.insert(program.checks.begin(), checks.begin(), checks.end());
}

}  // namespace runnel
