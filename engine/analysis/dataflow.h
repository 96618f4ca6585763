// Follows single slots back through a program as lowered, where each Map is one instruction.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

int64_t SlotCount(const Program& program);

// How many slots each node computes.
std::map<std::string, int64_t> SlotsByNode(const Program& program);

const Operation& ProducerOf(const Program& program, Slot slot);

// The function, if a Map fills `slot`.
std::optional<MapOp> MapOpAt(const Program& program, Slot slot);

// The slots that `slot` is computed from, weights and tables aside.
std::vector<Slot> OperandsOf(const Program& program, Slot slot);

struct InputElement {
  // An index in Program::inputs.
  int input;
  int64_t index;

  bool operator==(const InputElement&) const = default;
};

std::optional<InputElement> InputAt(const Program& program, Slot slot);

// For each operation, the inputs that any of its outputs depends on.
std::vector<std::set<int>> InputsBehindOperations(const Program& program);

// For each operation, whether any of `values` depends on it.
std::vector<bool> OperationsBehind(const Program& program, const std::vector<const Slots*>& values);

// For each slot, whether an output depends on it.
std::vector<bool> SlotsBehindOutputs(const Program& program);

// How far to follow element-wise work.
enum class Through : uint8_t {
  kCopies,  // Changes of precision, and the branches of a selection.
  kLinear,  // Also sums, scaling and clamps: all that leaves a value recognisable.
  kMaps,
};

// The operands that a walk of this kind goes on to.
std::vector<Slot> StepBack(const Program& program, Slot slot, Through through);

// `slot`, then the nearest slots behind it, up to a bound that any one cell stays far below.
std::vector<Slot> ConeOf(const Program& program, Slot slot, Through through);

}  // namespace runnel
