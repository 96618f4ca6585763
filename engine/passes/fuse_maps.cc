#include <algorithm>
#include <numeric>

#include "engine/kernels/steps.h"
#include "engine/passes/dataflow.h"
#include "engine/passes/optimise.h"
#include "engine/supervisor.h"

namespace runnel {
namespace {

int RegisterCount(const Map& map) {
  return static_cast<int>(map.operands.size() + map.code.size());
}

template <class T>
int IndexOf(const std::vector<T>& list, const T& item) {
  return static_cast<int>(std::ranges::find(list, item) - list.begin());
}

// One map that does `first`, then `second`. Both list their elements in the same order.
Operation Join(const Operation& first, const Operation& second) {
  const Map& early = std::get<Map>(first.primitive);
  const Map& late = std::get<Map>(second.primitive);
  const auto is_passed = [&](const Slots& slots) {
    return std::ranges::count(first.outputs, slots) > 0;
  };
  Map joined{.operands = early.operands};
  for (const Slots& operand : late.operands) {
    if (!is_passed(operand) && std::ranges::count(joined.operands, operand) == 0) {
      joined.operands.push_back(operand);
    }
  }
  // `registers` has the new number of each of the part's operands.
  const auto append = [&](const Map& part, std::vector<int> registers) {
    for (Map::Instruction instruction : part.code) {
      for (int& argument : instruction.arguments) argument = registers[argument];
      registers.push_back(RegisterCount(joined));
      joined.code.push_back(instruction);
    }
    for (const int result : part.results) joined.results.push_back(registers[result]);
  };
  const auto registers_of = [&](const Map& part) {
    std::vector<int> registers;
    registers.reserve(RegisterCount(part));
    for (const Slots& operand : part.operands) {
      registers.push_back(is_passed(operand) ? joined.results[IndexOf(first.outputs, operand)]
                                             : IndexOf(joined.operands, operand));
    }
    return registers;
  };
  append(early, registers_of(early));
  append(late, registers_of(late));
  std::vector<Slots> outputs = first.outputs;
  outputs.insert(outputs.end(), second.outputs.begin(), second.outputs.end());
  return {std::move(joined), std::move(outputs), second.node};
}

class MapFuser {
 public:
  explicit MapFuser(Program& program)
      : program_(program), flow_(program), moved_to_(program.operations.size() + 1) {
    std::iota(moved_to_.begin(), moved_to_.end(), 0);
  }

  void Run() {
    for (int index = 0; index < std::ssize(program_.operations); ++index) {
      while (AbsorbAnySource(index)) StopIfAsked();
    }
    RemoveEmptied(program_);
  }

 private:
  int Current(int operation) const {
    while (moved_to_[operation] != operation) operation = moved_to_[operation];
    return operation;
  }

  bool AbsorbAnySource(int index) {
    const Map* map = std::get_if<Map>(&program_.operations[index].primitive);
    if (map == nullptr || map->IsExact()) return false;
    for (const Slots& operand : map->operands) {
      const int source = Current(flow_.producers[program_.BlockOf(operand.low())]);
      const Map* early = std::get_if<Map>(&program_.operations[source].primitive);
      if (early != nullptr && !early->IsExact() &&
          RegisterCount(*early) + RegisterCount(*map) <= kMaxMapRegisters &&
          CanWait(source, index) && WholeBlock(program_, operand) &&
          Absorb(source, index, operand)) {
        return true;
      }
    }
    return false;
  }

  // Whether nothing before `index` needs what `source` computes.
  bool CanWait(int source, int index) const {
    return std::ranges::all_of(program_.operations[source].outputs, [&](const Slots& output) {
      return std::ranges::all_of(flow_.readers[program_.BlockOf(output.low())], [&](int reader) {
        return Current(reader) == source || Current(reader) >= index;
      });
    });
  }

  // `link` is an operand of the map at `index`, and a whole output of the map at `source`.
  bool Absorb(int source, int index, const Slots& link) {
    Operation early = program_.operations[source];
    const Reordering reorder(*std::ranges::find(early.outputs, link.low(), &Slots::low), link);
    for (Slots& output : early.outputs) output = reorder(output);
    for (const Slots& operand : std::get<Map>(program_.operations[index].primitive).operands) {
      const bool reads_source = std::ranges::any_of(program_.BlocksOf(operand), [&](int block) {
        return flow_.producers[block] >= 0 && Current(flow_.producers[block]) == source;
      });
      if (reads_source && std::ranges::count(early.outputs, operand) == 0) return false;
    }
    for (Slots& operand : std::get<Map>(early.primitive).operands) operand = reorder(operand);
    program_.operations[index] = Join(early, program_.operations[index]);
    program_.operations[source] = {};
    moved_to_[source] = index;
    return true;
  }

  Program& program_;
  Dataflow flow_;
  std::vector<int> moved_to_;
};

}  // namespace

void FuseMaps(Program& program) { MapFuser(program).Run(); }

}  // namespace runnel
