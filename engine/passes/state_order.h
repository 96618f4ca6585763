// Sorts a program so that the work for which one chunk must wait on the last comes in one stretch.
//
//   an encoder            before:  needs no state, so it can be done for many chunks at once
//   an LSTM               through: from the state to its next value
//   a decoder, a softmax  after:   no later chunk needs it
#pragma once

#include <span>

#include "engine/program/program.h"

namespace runnel {

// Indices of a program's ports.
struct StatePorts {
  std::span<const int> inputs;
  // All that the next state is made of.
  std::span<const int> outputs;
};

struct StateOrder {
  // The stretch, in operations.
  int first = 0;
  int end = 0;
  // Its first operation is a recurrent layer whose input needs no state.
  bool opens_with_cell = false;
};

// A sum is fused into the product on its left. With the one that reads state put there, the other
// stays out of the stretch. For a program as lowered.
void PutStateOnTheLeft(Program& program, StatePorts state);

StateOrder OrderByState(Program& program, StatePorts state);

}  // namespace runnel
