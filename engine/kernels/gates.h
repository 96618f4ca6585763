// What a recurrent cell does with its sums in one step.
#pragma once

#include <span>

#include "engine/kernels/steps.h"

namespace runnel {

// The rows of one step. All else is at the same place in every step.
struct StepRows {
  float time;
  Rows input_sums;
  Rows h_in;
  Rows c_in;
  Rows h_out;
};

// Some steps of a small cell, from `rows` on.
struct SmallRun {
  const RecurrenceStep* layer;
  StepRows rows;
  int steps;
};

using GateKernel = void (*)(const RecurrenceStep& layer, const StepRows& rows,
                            const ArenaBatch& batch);

struct GateKernels {
  // Writes h as DynamicQuantizeLinear would round it, to scratch_h and h_step.
  GateKernel quantize;
  // Writes a GRU's reset gate times h, to scratch_h.
  GateKernel reset;
  // Writes the new state.
  GateKernel update;
  // Takes one stream through the runs of a group of layers side by side, recurrent products
  // included. Null unless the cell is small.
  void (*run_small)(std::span<const SmallRun> runs, float* arena);
};

GateKernels GatesFor(const RecurrenceStep& layer);

}  // namespace runnel
