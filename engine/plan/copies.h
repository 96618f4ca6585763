// Gets operands into the forms that the kernels read, and copies only those that are not.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/plan/planner.h"

namespace runnel {

// Copies the elements at `from` to consecutive places of new scratch, and returns the first.
Place Copy(Planner& planner, const Places& from);
// The same, to the start of a region.
void CopyTo(Planner& planner, const Places& from, Place to);

// The place of each word of `slots`, which are all held in one way.
Places WordPlaces(Planner& planner, const Slots& slots);
// Those words as one contiguous run in the arena.
int32_t AsWords(Planner& planner, const Slots& slots);

// `slots` as evenly spaced, contiguous rows of `width`.
Rows AsRows(Planner& planner, const Slots& slots, int64_t width);
// `slots` as one contiguous run: among the constants if they are all literals, padded to a vector.
Address AsRun(Planner& planner, const Slots& slots);

// A matrix whose element (i,j) is at starts[i] + terms[j]: in `constants`, or else in the arena.
struct Operand {
  IndexList starts;
  std::vector<int32_t> terms;
  SharedFloats constants;
};

// `grid` as an operand in the arena, if it is one as it lies. Elements at kAnyPlace must not be
// read.
std::optional<Operand> InPlace(const Grid& grid, const IndexList& places);
// Copies what `grid` reads of its source, which is at `places`. Axes keep the order that they have
// in the arena, except that `innermost`, if given, becomes contiguous.
Operand CopyOperand(Planner& planner, const Grid& grid, const IndexList& places,
                    int innermost = -1);
// The axis of an array at `places` whose neighbours lie closest in the arena.
int InnermostAxis(const IndexList& places, const Shape& shape);
// In place if possible.
Operand AsOperand(Planner& planner, const Grid& grid);

}  // namespace runnel
