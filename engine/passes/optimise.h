// Rewrites a program to do less work. No rewrite changes a bit of any result, so it does not matter
// that plans for different chunk lengths may be rewritten differently.
#pragma once

#include "engine/passes/dataflow.h"
#include "engine/passes/state_order.h"
#include "engine/program/program.h"

namespace runnel {

// Removes operations, and outputs of maps, that no output or check needs.
void Prune(Program& program);
// Drops the terms of a product that only ever meet zero padding.
void SkipZeroTerms(Program& program);
// Moves biases, scales, residual sums and simple activations into the product before them.
void FuseIntoProducts(Program& program);
// Joins maps over the same elements, so that what passes between them stays in L1. An unrolled
// cell's gates become one map.
void FuseMaps(Program& program);

// What the planner takes. Its maps are joined and its operations renumbered, so nothing that reads
// a program as lowered may have it.
struct OptimisedProgram {
  const Program& program;
  Dataflow flow;
  StateOrder order;
};

// In place.
OptimisedProgram Optimise(Program& program, StatePorts state = {});

}  // namespace runnel
