#include "engine/passes/exact_values.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/overloaded.h"
#include "engine/passes/bounds.h"

namespace runnel {
namespace {

class ExactSeparator {
 public:
  explicit ExactSeparator(Program& program) : program_(program), bounds_(program) {}

  void Run() {
    for (Operation& operation : std::exchange(program_.operations, {})) {
      if (operation.outputs[0].empty()) continue;
      node_ = operation.node;
      std::visit(Overloaded{[&](Map& map) { Settle(map, operation.outputs[0]); },
                            [&](Reduce& reduce) { Settle(reduce, operation.outputs[0]); },
                            [&](Lookup& lookup) { Settle(lookup, operation.outputs[0]); },
                            [&](Scatter& scatter) { Settle(scatter); },
                            [&](TopK& top) { Settle(top, operation.outputs); },
                            [&](While& loop) { Settle(loop); },
                            [&](auto&) { ReadAsFloats(operation.primitive); }},
                 operation.primitive);
      program_.operations.push_back(std::move(operation));
    }
    for (Port& output : program_.outputs) {
      node_ = output.name;
      Hold(output.slots, HeldAs(output.type));
    }
  }

 private:
  DataType& TypeOf(const Slots& output) {
    return program_.blocks[program_.BlockOf(output.low())].type;
  }

  Slots EmitCast(const Slots& slots, DataType type) {
    const Block& last = program_.blocks.back();
    const Block block{.first = static_cast<Slot>(last.first + last.size),
                      .size = slots.size(),
                      .operation = static_cast<int>(program_.operations.size()),
                      .type = type};
    program_.blocks.push_back(block);
    Slots output = Slots::Range(block.first, block.size);
    const Map cast{.operands = {slots}, .code = {{MapOp::kCast}}, .results = {1}, .type = type};
    program_.operations.push_back({cast, {output}, node_});
    return output;
  }

  // Makes `slots` all held as `held` is, and none a literal if that is exact.
  void Hold(Slots& slots, DataType held) {
    const auto suits = [&](int index) {
      const Block& block = program_.blocks[index];
      return IsExact(held) ? block.type == held && !block.values : !IsExact(block.type);
    };
    if (std::ranges::all_of(program_.BlocksOf(slots), suits)) return;
    if (slots.IsRepeat()) {
      slots = Slots::Repeat(EmitCast(Slots::Range(slots[0], 1), held)[0], slots.size());
      return;
    }
    // Only what is held in another way is cast, so that state that shifts still does.
    std::map<Slot, int32_t> strays;
    std::vector<Slot> list(slots.size());
    std::vector<Slot> sources;
    for (int64_t i = 0; i < slots.size(); ++i) {
      list[i] = slots[i];
      if (suits(program_.BlockOf(list[i]))) continue;
      if (strays.try_emplace(list[i], sources.size()).second) sources.push_back(list[i]);
    }
    const Slots cast = EmitCast(Slots(std::move(sources)), held);
    for (Slot& slot : list) {
      if (const auto stray = strays.find(slot); stray != strays.end()) slot = cast[stray->second];
    }
    slots = Slots(std::move(list));
  }

  void ReadAsFloats(Primitive& primitive) {
    for (const Slots* operand : Operands(primitive)) {
      Hold(*const_cast<Slots*>(operand), DataType::kFloat32);
    }
  }

  // Of `slots`, as an operation in `type` reads them. A float that stands for an integer is small.
  Bounds BoundsAs(const Slots& slots, DataType type) {
    const Bounds bounds = bounds_.Of(slots);
    if (IsFloat(type) || !program_.HoldsAsFloats(slots)) return bounds;
    return {std::max(bounds.low, kSmallIntegers.low), std::min(bounds.high, kSmallIntegers.high)};
  }

  // Records the bounds of what was computed in `type`, and holds it as floats if it is small.
  // Returns whether it is, with no wrapping.
  bool NoteResult(const Slots& output, DataType type, Bounds bounds) {
    const bool wraps = !bounds.IsWithin(Bounds::OfType(type));
    bounds_.Set(output, wraps ? Bounds::OfType(type) : bounds);
    const bool is_small = !IsFloat(type) && !wraps && bounds.IsWithin(kSmallIntegers);
    if (is_small) TypeOf(output) = DataType::kFloat32;
    return is_small;
  }

  void Settle(Map& map, const Slots& output) {
    const MapOp op = map.code[0].op;
    const bool is_cast = op == MapOp::kCast;
    std::vector<Bounds> operands;
    for (const Slots& operand : map.operands) {
      operands.push_back(is_cast ? bounds_.Of(operand) : BoundsAs(operand, map.type));
    }
    const auto is_small = [](Bounds bounds) { return bounds.IsWithin(kSmallIntegers); };
    // Rounding a large integer does not move it past a small one.
    const bool takes_floats = IsComparison(op) ? std::ranges::any_of(operands, is_small)
                                               : std::ranges::all_of(operands, is_small);
    if (NoteResult(output, map.type, BoundsOfMap(op, map.type, operands)) && takes_floats) {
      map.type = DataType::kFloat32;
      if (op == MapOp::kDiv) {
        map.code.push_back({MapOp::kTrunc, {2, 2, 2}});
        map.results = {3};
      }
    }
    if (map.type != DataType::kFloat32) return;
    if (!is_cast) {
      for (Slots& operand : map.operands) Hold(operand, DataType::kFloat32);
    } else if (program_.HoldsAsFloats(map.operands[0])) {
      // Nothing is left to cast, and max(x, x) is a copy that the float kernels can make.
      map = {.operands = {map.operands[0], map.operands[0]},
             .code = {{MapOp::kMax, {0, 1, 1}}},
             .results = {2}};
    }
  }

  void Settle(Reduce& reduce, const Slots& output) {
    if (!reduce.b) {
      const Bounds bounds = BoundsOfReduction(reduce.op, BoundsAs(reduce.a.source, reduce.type),
                                              std::ssize(reduce.a.columns));
      const bool rounds = IsFloat(reduce.type) && reduce.op <= ReduceOp::kProduct;
      if (NoteResult(output, reduce.type, rounds ? Bounds() : bounds)) {
        reduce.type = DataType::kFloat32;
      }
    }
    if (reduce.type != DataType::kFloat32) return;
    Hold(reduce.a.source, DataType::kFloat32);
    if (reduce.b) Hold(reduce.b->source, DataType::kFloat32);
  }

  void Settle(Lookup& lookup, const Slots& output) {
    Hold(lookup.index, DataType::kFloat32);
    Slots* table = std::get_if<Slots>(&lookup.table);
    if (table == nullptr) return;
    bounds_.Set(output, bounds_.Of(*table));
    if (program_.HoldsAsFloats(*table)) TypeOf(output) = DataType::kFloat32;
    if (!program_.Literals(*table)) Hold(*table, TypeOf(output));
  }

  void Settle(Scatter& scatter) {
    Hold(scatter.index, DataType::kFloat32);
    Hold(scatter.updates, HeldAs(scatter.type));
    if (!program_.Literals(scatter.table)) Hold(scatter.table, HeldAs(scatter.type));
  }

  void Settle(TopK& top, const std::vector<Slots>& outputs) {
    if (program_.HoldsAsFloats(top.x)) TypeOf(outputs[0]) = DataType::kFloat32;
    bounds_.Set(outputs[0], bounds_.Of(top.x));
    bounds_.Set(outputs[1], {0, static_cast<double>(top.length)});
    Hold(top.x, TypeOf(outputs[0]));
  }

  void Settle(While& loop) {
    for (size_t i = 0; i < loop.initial.size(); ++i) {
      Hold(loop.initial[i], HeldAs(loop.body->inputs[i].type));
    }
  }

  Program& program_;
  BlockBounds bounds_;
  std::string node_;
};

bool HasExactValues(const Program& program) {
  const auto computes_exactly = [](const Operation& operation) {
    const auto* map = std::get_if<Map>(&operation.primitive);
    const auto* reduce = std::get_if<Reduce>(&operation.primitive);
    if (const auto* loop = std::get_if<While>(&operation.primitive)) {
      return std::ranges::any_of(loop->body->inputs, IsExact, &Port::type);
    }
    return map != nullptr ? map->IsExact() : reduce != nullptr && !IsFloat(reduce->type);
  };
  return std::ranges::any_of(program.blocks, IsExact, &Block::type) ||
         std::ranges::any_of(program.outputs, IsExact, &Port::type) ||
         std::ranges::any_of(program.operations, computes_exactly);
}

}  // namespace

void SeparateExactValues(Program& program) {
  if (HasExactValues(program)) ExactSeparator(program).Run();
}

}  // namespace runnel
